//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// LOCATE stores the seed and the place of entry CX, whose hash is BX words into the batch, and leaves the place in DX.
#define LOCATE \
	MOVQ batch_hashes(DI)(BX*8), AX;     \
	MOVQ (batch_hashes+8)(DI)(BX*8), DX; \
	XORQ R10, AX;                        \
	ADDQ R10, DX;                        \
	MULQ DX;                             \
	XORQ DX, AX;                         \
	MOVL AX, batch_seeds(DI)(CX*4);      \
	MULQ R9;                             \
	ANDQ $-64, DX;                       \
	MOVQ DX, batch_places(DI)(CX*8)

// func aimBlocked(b *batch, bytes []byte, key uint64, list []uint8)
TEXT ·aimBlocked(SB), NOSPLIT, $0-64
	MOVQ b+0(FP), DI
	MOVQ bytes_base+8(FP), R8
	MOVQ bytes_len+16(FP), R9
	MOVQ key+32(FP), R10
	MOVQ list_base+40(FP), SI
	MOVQ list_len+48(FP), R11
	XORL CX, CX
	JMP  test

	PCALIGN $32
next:
	MOVBLZX    (SI)(CX*1), BX
	ADDL       BX, BX
	LOCATE
	PREFETCHT0 (R8)(DX*1)
	INCQ       CX

test:
	CMPQ CX, R11
	JB   next
	RET

// func locateBlocked(b *batch, size int, key uint64, from, to int)
TEXT ·locateBlocked(SB), NOSPLIT, $0-40
	MOVQ b+0(FP), DI
	MOVQ size+8(FP), R9
	MOVQ key+16(FP), R10
	MOVQ from+24(FP), CX
	MOVQ to+32(FP), R11
	JMP  test

	PCALIGN $32
next:
	LEAL (CX)(CX*1), BX
	LOCATE
	INCQ CX

test:
	CMPQ CX, R11
	JB   next
	RET

DATA laneNumbers<>(SB)/8, $0x0706050403020100
GLOBL laneNumbers<>(SB), RODATA|NOPTR, $8

// func siftBlockedAVX2(b *batch, bytes []byte, probes uint8, list []uint8) (passed int)
TEXT ·siftBlockedAVX2(SB), NOSPLIT, $0-72
	MOVQ b+0(FP), DI
	MOVQ bytes_base+8(FP), R8
	MOVQ list_base+40(FP), SI
	MOVQ list_len+48(FP), R11
	XORL CX, CX
	XORL AX, AX

	MOVBLZX      probes+32(FP), DX
	VMOVD        DX, X5
	VPBROADCASTD X5, Y5
	VPMOVZXBD    laneNumbers<>(SB), Y6
	VPCMPGTD     Y6, Y5, Y5
	VPSRLD       $31, Y5, Y5           // 1 in each lane that has a probe
	VPCMPEQD     Y6, Y6, Y6
	VPSRLD       $27, Y6, Y6           // 31
	VMOVDQU      ·multipliers(SB), Y7
	JMP          test

	PCALIGN $32
next:
	MOVQ         batch_places(DI)(CX*8), DX
	VPBROADCASTD batch_seeds(DI)(CX*4), Y0
	VPMULLD      Y7, Y0, Y0                 // from the top: half of the line (1 bit), word (3), bit (5)
	VPSRLD       $28, Y0, Y1
	VPERMD       (R8)(DX*1), Y1, Y2
	VPERMD       32(R8)(DX*1), Y1, Y3
	VBLENDVPS    Y0, Y3, Y2, Y2             // each probe's word
	VPSRLD       $23, Y0, Y0
	VPAND        Y6, Y0, Y0
	VPSRLVD      Y0, Y2, Y2
	MOVBLZX      (SI)(CX*1), BX
	MOVB         BX, (SI)(AX*1)
	INCQ         CX
	VPTEST       Y5, Y2                     // carries if every probed bit is set
	ADCQ         $0, AX

test:
	CMPQ CX, R11
	JB   next
	VZEROUPPER
	MOVQ AX, passed+64(FP)
	RET

// PLACE adds a probe's bit to the halves of a line in Y1 and Y2. In every word
// but the bit's own the shift is 32 or more, which gives 0.
#define PLACE(probe) \
	VPBROADCASTD (4*probe)(SP), Y3; \
	VPXOR        Y9, Y3, Y4;        \
	VPXOR        Y8, Y3, Y3;        \
	VPSLLVD      Y3, Y6, Y3;        \
	VPSLLVD      Y4, Y6, Y4;        \
	VPOR         Y3, Y1, Y1;        \
	VPOR         Y4, Y2, Y2

// func setBlockedAVX2(b *batch, bytes []byte, firstKey uint64, rounds uint16, probes uint8, list []uint8, added []bool) (count int)
TEXT ·setBlockedAVX2(SB), NOSPLIT, $32-104
	MOVQ b+0(FP), DI
	MOVQ bytes_base+8(FP), R8
	MOVQ added_base+72(FP), R9
	MOVQ list_base+48(FP), SI
	MOVQ $const_keyStep, R12
	XORL CX, CX
	XORL R13, R13

	MOVBLZX      probes+42(FP), DX
	DECL         DX
	VMOVD        DX, X5
	VPBROADCASTD X5, Y5
	VPMOVZXBD    laneNumbers<>(SB), Y8
	VPCMPGTD     Y5, Y8, Y5            // all ones in each lane that has no probe
	VPCMPEQD     Y6, Y6, Y6
	VPSRLD       $31, Y6, Y6           // 1
	VPSLLD       $5, Y8, Y8            // the first bit of each word in the low half
	VPSLLD       $8, Y6, Y9
	VPOR         Y8, Y9, Y9            // and in the high half
	VMOVDQU      ·multipliers(SB), Y7
	JMP          test

item:
	MOVBLZX (SI)(CX*1), BX
	ADDL    BX, BX
	MOVQ    firstKey+32(FP), R10
	MOVWLZX rounds+40(FP), R11
	VPXOR   Y10, Y10, Y10        // the bits that were clear

round:
	CMPQ       CX, (batch_ahead+8)(DI)
	JAE        set
	MOVQ       CX, DX
	SHLQ       $4, DX
	ADDQ       batch_ahead(DI), DX
	MOVQ       (DX), AX
	MOVQ       8(DX), DX
	XORQ       R10, AX
	ADDQ       R10, DX
	MULQ       DX
	XORQ       DX, AX
	MULQ       bytes_len+16(FP)
	PREFETCHT0 (R8)(DX*1)                 // this round's line for an item of the next batch

set:
	MOVQ         batch_hashes(DI)(BX*8), AX
	MOVQ         (batch_hashes+8)(DI)(BX*8), DX
	XORQ         R10, AX
	ADDQ         R10, DX
	MULQ         DX
	XORQ         DX, AX                         // the round's word
	VMOVD        AX, X0
	MULQ         bytes_len+16(FP)
	ANDQ         $-64, DX                       // its line
	VPBROADCASTD X0, Y0
	VPMULLD      Y7, Y0, Y0
	VPSRLD       $23, Y0, Y0
	VPOR         Y5, Y0, Y0
	VMOVDQU      Y0, (SP)
	VPXOR        Y1, Y1, Y1
	VPXOR        Y2, Y2, Y2
	PLACE(0)
	PLACE(1)
	PLACE(2)
	PLACE(3)
	PLACE(4)
	PLACE(5)
	PLACE(6)
	PLACE(7)
	VMOVDQU      (R8)(DX*1), Y3
	VMOVDQU      32(R8)(DX*1), Y4
	VPANDN       Y1, Y3, Y1
	VPANDN       Y2, Y4, Y2
	VPOR         Y1, Y3, Y3
	VPOR         Y2, Y4, Y4
	VMOVDQU      Y3, (R8)(DX*1)
	VMOVDQU      Y4, 32(R8)(DX*1)
	VPOR         Y1, Y10, Y10
	VPOR         Y2, Y10, Y10
	ADDQ         R12, R10
	DECL         R11
	JNZ          round

	SHRL   $1, BX
	VPTEST Y10, Y10
	SETNE  R11
	MOVB   R11, (R9)(BX*1)
	ADDQ   R11, R13
	INCQ   CX

test:
	CMPQ CX, list_len+56(FP)
	JB   item
	VZEROUPPER
	MOVQ R13, count+96(FP)
	RET
