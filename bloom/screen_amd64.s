//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Eight words from word n of this have all ones in each lane but the last n.
DATA usedLanes<>+0(SB)/8, $-1
DATA usedLanes<>+8(SB)/8, $-1
DATA usedLanes<>+16(SB)/8, $-1
DATA usedLanes<>+24(SB)/8, $-1
GLOBL usedLanes<>(SB), RODATA|NOPTR, $64

// func screenAVX2(b *batch, targets []target, key uint64, list []uint8)
TEXT ·screenAVX2(SB), NOSPLIT, $0-64
	MOVQ   b+0(FP), DI
	MOVQ   targets_base+8(FP), R8
	MOVQ   targets_len+16(FP), R9
	IMULQ  $target__size, R9
	ADDQ   R8, R9
	MOVQ   key+32(FP), R10
	MOVQ   list_base+40(FP), SI
	LEAQ   usedLanes<>(SB), R12
	XORL   CX, CX

	VPCMPEQD Y6, Y6, Y6
	VPSRLD   $31, Y6, Y5           // 1
	VPSRLD   $27, Y6, Y6           // 31
	VMOVDQU  ·multipliers(SB), Y7
	JMP      test

item:
	MOVBLZX      (SI)(CX*1), BX
	ADDL         BX, BX
	MOVQ         batch_hashes(DI)(BX*8), AX
	MOVQ         (batch_hashes+8)(DI)(BX*8), DX
	XORQ         R10, AX
	ADDQ         R10, DX
	MULQ         DX
	XORQ         AX, DX                         // the round's word
	VMOVD        DX, X0
	VPBROADCASTD X0, Y0
	VPMULLD      Y7, Y0, Y0                     // from the top: half of the line (1 bit), word (3), bit (5)
	VPSRLD       $28, Y0, Y1
	VPSRLD       $23, Y0, Y4
	VPAND        Y6, Y4, Y4
	VPSLLVD      Y4, Y5, Y4                     // each probe's bit within its word
	MOVQ         R8, R11
	XORL         R13, R13

	PCALIGN $32
layer:
	MULXQ     (target_bytes+8)(R11), BX, AX
	ANDQ      $-64, AX
	ADDQ      target_bytes(R11), AX          // the line
	MOVQ      target_unused(R11), BX
	VPERMD    (AX), Y1, Y2
	VPERMD    32(AX), Y1, Y3
	VBLENDVPS Y0, Y3, Y2, Y2                 // each probe's word
	VPAND     (R12)(BX*4), Y4, Y3
	VPTEST    Y3, Y2                         // carries if every probed bit is set
	ADCQ      R13, R13
	ADDQ      $target__size, R11
	CMPQ      R11, R9
	JB        layer

	MOVQ R13, batch_places(DI)(CX*8)
	INCQ CX

test:
	CMPQ CX, list_len+48(FP)
	JB   item
	VZEROUPPER
	RET
