//go:build !purego

#include "textflag.h"

// func Lines(bytes []byte, offsets []uint64)
TEXT ·Lines(SB), NOSPLIT, $0-48
	MOVD bytes_base+0(FP), R0
	MOVD offsets_base+24(FP), R1
	MOVD offsets_len+32(FP), R2

next:
	CBZ    R2, done
	MOVD.P 8(R1), R3
	ADD    R0, R3
	PRFM   (R3), PLDL1KEEP
	SUB    $1, R2
	B      next

done:
	RET
