//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Sum in a loop that keeps its constants in registers. CX counts the bytes
// after the block at AT, so it is negative once only a tail is left.

#define H1 AX
#define H2 BX
#define AT R8
#define SIZE R9
#define C1 R10
#define C2 R11
#define MIX1 R12
#define MIX2 R13

// ABSORB is h ^= rotl(k*first, bits) * second.
#define ABSORB(h, k, first, bits, second) \
	IMULQ first, k;         \
	RORXQ $(64-bits), k, k; \
	IMULQ second, k;        \
	XORQ  k, h

#define FOLD(h) MOVQ h, DX; SHRQ $33, DX; XORQ DX, h
#define MIX(h) FOLD(h); IMULQ MIX1, h; FOLD(h); IMULQ MIX2, h; FOLD(h)

// func sumEachBMI2(hashes []Hash, items [][]byte, bytes []byte, offsets []uint64)
TEXT ·sumEachBMI2(SB), NOSPLIT, $8-96
	MOVQ hashes_base+0(FP), DI
	MOVQ items_base+24(FP), SI
	MOVQ items_len+32(FP), R15
	SHLQ $4, R15
	JZ   done
	ADDQ DI, R15
	MOVQ offsets_base+72(FP), BP
	MOVQ offsets_len+80(FP), AX
	LEAQ (BP)(AX*8), AX
	MOVQ AX, lastOffset-8(SP)
	MOVQ $const_c1, C1
	MOVQ $const_c2, C2
	MOVQ $const_mix1, MIX1
	MOVQ $const_mix2, MIX2

	PCALIGN $32
item:
	CMPQ       BP, lastOffset-8(SP)
	JAE        start
	MOVQ       (BP), DX
	ADDQ       bytes_base+48(FP), DX
	PREFETCHT0 (DX)
	ADDQ       $8, BP

start:
	MOVQ (SI), AT
	MOVQ 8(SI), SIZE
	MOVL $const_seed, H1
	MOVL $const_seed, H2
	MOVQ SIZE, CX
	SUBQ $16, CX
	JB   short
block:
	MOVQ  (AT), DX
	ABSORB(H1, DX, C1, 31, C2)
	RORXQ $(64-27), H1, H1
	ADDQ  H2, H1
	LEAQ  const_add1(H1)(H1*4), H1
	MOVQ  8(AT), DX
	ABSORB(H2, DX, C2, 33, C1)
	RORXQ $(64-31), H2, H2
	ADDQ  H1, H2
	LEAQ  const_add2(H2)(H2*4), H2
	ADDQ  $16, AT
	SUBQ  $16, CX
	JAE   block
	CMPQ CX, $-16
	JNE  tail

finish:
	XORQ SIZE, H1
	XORQ SIZE, H2
	ADDQ H2, H1
	ADDQ H1, H2
	MIX(H1)
	MIX(H2)
	ADDQ H2, H1
	ADDQ H1, H2
	MOVQ H1, (DI)
	MOVQ H2, 8(DI)
	ADDQ $24, SI
	ADDQ $16, DI
	CMPQ DI, R15
	JB   item
done:
	RET

short:
	CMPQ SIZE, $8
	JB   under8

tail:
	MOVQ    8(AT)(CX*1), DX // the item's last eight bytes
	IMUL3Q  $-8, CX, R14
	SHRXQ   R14, DX, DX     // the tail's last word
	LEAQ    8(AT)(CX*1), R14
	CMPQ    CX, $-8
	CMOVQLE R14, AT         // so that the next load stays within the item
	MOVQ    DX, R14
	CMOVQGT (AT), DX
	SETGT   CX
	MOVBLZX CX, CX
	NEGQ    CX
	ANDQ    CX, R14         // the second word, or 0 if the tail has none
	ABSORB(H2, R14, C2, 33, C1)

firstWord:
	ABSORB(H1, DX, C1, 31, C2)
	JMP finish

under8:
	CMPQ  SIZE, $4
	JB    under4
	MOVL  -4(AT)(SIZE*1), DX
	LEAL  -32(SIZE*8), CX
	SHLXQ CX, DX, DX
	MOVL  (AT), CX
	ORQ   CX, DX
	JMP   firstWord

under4:
	XORL DX, DX
	MOVQ SIZE, CX

nextByte:
	DECQ CX
	JL   firstWord
	SHLL $8, DX
	MOVB (AT)(CX*1), DX
	JMP  nextByte
