//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Murmur3 x64 128 with an item in each 64-bit lane. Lanes hold items
// 0 4 1 5 2 6 3 7, the order that unpacking two vectors of four blocks gives.
// Blocks are loaded under a mask, which reads nothing past an item's end and
// pads with zeros, so a tail is a block that skips the stirring.

#define H1 Z0
#define H2 Z1
#define LENGTH Z2
#define LEFT Z3
#define C1 Z16
#define C2 Z17
#define ADD1 Z18
#define ADD2 Z19
#define MIX1 Z20
#define MIX2 Z21
#define SEED Z22
#define LIMIT Z23
#define SIXTEEN Z24
#define ONES Z25
#define LENGTH_AT Z27

// Where each lane's length is, in words, among eight slice headers.
DATA lengthAt<>(SB)/8, $0x160a130710040d01
GLOBL lengthAt<>(SB), RODATA|NOPTR, $8

#define SPLAT(value, z) MOVQ $value, AX; VPBROADCASTQ AX, z

// LOAD reads an item's block at offset DX, under its lane's mask.
#define LOAD(item, lane, x) \
	MOVQ       (24*item)(SI), AX; \
	KMOVW      (2*lane)(SP), K1;  \
	VMOVDQU8.Z (AX)(DX*1), K1, x

// LOAD4 fills z, whose low quarter is x, with the blocks of four items.
#define LOAD4(item, lane, x, z) \
	LOAD(item, lane, x);                                        \
	LOAD((item+1), (lane+2), X8); VINSERTI32X4 $1, X8, z, z;    \
	LOAD((item+2), (lane+4), X8); VINSERTI32X4 $2, X8, z, z;    \
	LOAD((item+3), (lane+6), X8); VINSERTI32X4 $3, X8, z, z

// ABSORB is h ^= rotl(k*first, bits) * second.
#define ABSORB(h, k, first, bits, second) \
	VPMULLQ first, k, k;  \
	VPROLQ  $bits, k, k;  \
	VPMULLQ second, k, k; \
	VPXORQ  k, h, h

// STIR is h = (rotl(h, bits) + other)*5 + add, in the lanes of K2.
#define STIR(h, bits, other, add) \
	VPROLQ $bits, h, Z8;  \
	VPADDQ other, Z8, Z8; \
	VPSLLQ $2, Z8, Z9;    \
	VPADDQ add, Z8, Z8;   \
	VPADDQ Z9, Z8, K2, h

#define FOLD(h) VPSRLQ $33, h, Z8; VPXORQ Z8, h, h
#define MIX(h) FOLD(h); VPMULLQ MIX1, h, h; FOLD(h); VPMULLQ MIX2, h, h; FOLD(h)

#define FETCH(n) MOVQ (8*n)(R9)(R11*8), AX; PREFETCHT0 (R8)(AX*1)
#define FETCH4(n) FETCH(n); FETCH((n+1)); FETCH((n+2)); FETCH((n+3))

// func sumGroupsAVX512(hashes []Hash, items [][]byte, bytes []byte, offsets []uint64, longest int) (done int)
TEXT ·sumGroupsAVX512(SB), NOSPLIT, $16-112
	MOVQ hashes_base+0(FP), DI
	MOVQ items_base+24(FP), SI
	MOVQ items_len+32(FP), BX
	ANDQ $-const_lanes, BX
	XORL CX, CX
	MOVQ bytes_base+48(FP), R8
	MOVQ offsets_base+72(FP), R9
	MOVQ offsets_len+80(FP), R10
	XORL R11, R11                // the lines fetched

	SPLAT(const_c1, C1)
	SPLAT(const_c2, C2)
	SPLAT(const_add1, ADD1)
	SPLAT(const_add2, ADD2)
	SPLAT(const_mix1, MIX1)
	SPLAT(const_mix2, MIX2)
	SPLAT(const_seed, SEED)
	SPLAT(16, SIXTEEN)
	SPLAT(-1, ONES)
	MOVQ         longest+96(FP), AX
	VPBROADCASTQ AX, LIMIT
	VPMOVZXBQ    lengthAt<>(SB), LENGTH_AT
	MOVL         $0xa8, AX                 // the lanes whose length is in the third vector
	KMOVB        AX, K7

group:
	CMPQ      CX, BX
	JAE       finish
	VMOVDQU64 (SI), LENGTH
	VPERMT2Q  64(SI), LENGTH_AT, LENGTH
	VPERMQ    128(SI), LENGTH_AT, K7, LENGTH
	VPCMPGTQ  LIMIT, LENGTH, K1
	KORTESTB  K1, K1
	JNZ       finish
	VMOVDQA64 SEED, H1
	VMOVDQA64 SEED, H2
	VMOVDQA64 LENGTH, LEFT
	XORL      DX, DX

block:
	VPSLLVQ     LEFT, ONES, Z8
	VPANDNQ     ONES, Z8, Z8
	VPMOVQW     Z8, X8
	VMOVDQU     X8, (SP)              // a lane's mask has a bit for each byte left
	VPCMPQ      $5, SIXTEEN, LEFT, K2 // the lanes with a whole block
	LOAD4(0, 0, X4, Z4)
	LOAD4(4, 1, X5, Z5)
	VPUNPCKLQDQ Z5, Z4, Z6
	VPUNPCKHQDQ Z5, Z4, Z7
	ABSORB(H1, Z6, C1, 31, C2)
	STIR(H1, 27, H2, ADD1)
	ABSORB(H2, Z7, C2, 33, C1)
	STIR(H2, 31, H1, ADD2)
	ADDQ        $16, DX
	VPCMPGTQ    SIXTEEN, LEFT, K3
	VPSUBQ.Z    SIXTEEN, LEFT, K3, LEFT
	KORTESTB    K3, K3
	JNZ         block

	VPXORQ      LENGTH, H1, H1
	VPXORQ      LENGTH, H2, H2
	VPADDQ      H2, H1, H1
	VPADDQ      H1, H2, H2
	MIX(H1)
	MIX(H2)
	VPADDQ      H2, H1, H1
	VPADDQ      H1, H2, H2
	VPUNPCKLQDQ H2, H1, Z4
	VPUNPCKHQDQ H2, H1, Z5
	VMOVDQU64   Z4, (DI)
	VMOVDQU64   Z5, 64(DI)
	ADDQ        $(16*const_lanes), DI
	ADDQ        $(24*const_lanes), SI
	ADDQ        $const_lanes, CX
	CMPQ        CX, R10
	JA          fetchRest
	FETCH4(0)
	FETCH4(4)
	MOVQ        CX, R11
	JMP         group

fetchRest:
	CMPQ R11, R10
	JAE  group
	FETCH(0)
	INCQ R11
	JMP  fetchRest

finish:
	VZEROUPPER
	MOVQ CX, done+104(FP)
	RET
