//go:build !purego

#include "textflag.h"

// MARK stores the marks of one quarter of 64 bytes.
#define MARK(quarter) \
	MOVOU    (16*quarter)(SI), X1; \
	PCMPEQB  X0, X1;               \
	PMOVMSKB X1, AX;               \
	MOVW     AX, (2*quarter)(DI)

// func markBytes(marks []uint64, data []byte, wanted byte)
TEXT ·markBytes(SB), NOSPLIT, $0-49
	MOVQ    marks_base+0(FP), DI
	MOVQ    marks_len+8(FP), CX
	MOVQ    data_base+24(FP), SI
	MOVBLZX wanted+48(FP), AX
	IMULL   $0x01010101, AX
	MOVQ    AX, X0
	PSHUFD  $0, X0, X0
	JMP     test

next:
	MARK(0)
	MARK(1)
	MARK(2)
	MARK(3)
	ADDQ $64, SI
	ADDQ $8, DI

test:
	DECQ CX
	JGE  next
	RET
