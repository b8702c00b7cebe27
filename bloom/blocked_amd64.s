//go:build !purego

#include "go_asm.h"
#include "textflag.h"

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
	MOVQ       batch_hashes(DI)(BX*8), AX
	MOVQ       (batch_hashes+8)(DI)(BX*8), DX
	XORQ       R10, AX
	ADDQ       R10, DX
	MULQ       DX
	XORQ       DX, AX                         // the round's word
	MOVL       AX, batch_seeds(DI)(CX*4)
	MULQ       R9
	ANDQ       $-64, DX                       // its line
	MOVQ       DX, batch_places(DI)(CX*8)
	PREFETCHT0 (R8)(DX*1)
	INCQ       CX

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
