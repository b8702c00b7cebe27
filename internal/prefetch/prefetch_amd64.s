//go:build !purego

#include "textflag.h"

// func Lines(bytes []byte, offsets []uint64)
TEXT ·Lines(SB), NOSPLIT, $0-48
	MOVQ bytes_base+0(FP), AX
	MOVQ offsets_base+24(FP), SI
	MOVQ offsets_len+32(FP), CX
	LEAQ (SI)(CX*8), CX

next:
	CMPQ       SI, CX
	JAE        done
	MOVQ       (SI), DX
	PREFETCHT0 (AX)(DX*1)
	ADDQ       $8, SI
	JMP        next

done:
	RET
