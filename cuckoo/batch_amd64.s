//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Lanes hold items 0 4 1 5 2 6 3 7, the order that unpacking two vectors of four hashes gives.

#define MULTIPLIER Z16
#define BUCKETS Z17
#define GROWN Z18
#define ODD Z19
#define VALUES Z20
#define ONE Z21
#define MIX1 Z22
#define MIX2 Z23
#define IN_ORDER Z24
#define SHIFT Z25

DATA inOrder<>(SB)/8, $0x0705030106040200
GLOBL inOrder<>(SB), RODATA|NOPTR, $8

#define SPLAT(value, z) MOVQ value, AX; VPBROADCASTQ AX, z

// SCALE is x = scale(x, n), for n under 2^32.
#define SCALE(x, n) \
	VPMULUDQ n, x, Z8;    \
	VPSRLQ   $32, x, x;   \
	VPMULUDQ n, x, x;     \
	VPSRLQ   $32, Z8, Z8; \
	VPADDQ   Z8, x, x;    \
	VPSRLQ   $32, x, x

#define FOLD(x) VPSRLQ $33, x, Z8; VPXORQ Z8, x, x

#define FETCH(n) MOVQ (8*n)(R9), AX; PREFETCHT0 (R8)(AX*1)
#define FETCH4(n) FETCH(n); FETCH((n+1)); FETCH((n+2)); FETCH((n+3))

// func fetchAVX512(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash, values, bucketBytes uint64, from int, both bool)
TEXT ·fetchAVX512(SB), NOSPLIT, $0-97
	MOVQ b+0(FP), DI
	MOVQ from+88(FP), AX
	LEAQ batch_firsts(DI)(AX*8), R9
	LEAQ batch_fingerprints(DI)(AX*4), DI
	MOVQ bytes_base+8(FP), R8
	MOVQ hashes_base+48(FP), SI
	MOVQ hashes_len+56(FP), CX
	ADDQ CX, CX                     // the words of hashes left
	JZ   done

	SPLAT(multiplier+40(FP), MULTIPLIER)
	SPLAT(bytes_len+16(FP), BUCKETS)
	SPLAT(grownBits+32(FP), GROWN)
	SPLAT(values+72(FP), VALUES)
	SPLAT($1, ONE)
	SPLAT($0xff51afd7ed558ccd, MIX1)
	SPLAT($0xc4ceb9fe1a85ec53, MIX2)
	BSFQ         bucketBytes+80(FP), AX
	VPBROADCASTQ AX, SHIFT // from a bucket's number to its offset

	VPSRLVQ   SHIFT, BUCKETS, BUCKETS
	VPADDQ    GROWN, GROWN, ODD
	VPORQ     ONE, ODD, ODD
	VPMOVZXBQ inOrder<>(SB), IN_ORDER
	MOVL      $0xffff, BX
	KMOVW     BX, K1

group:
	CMPQ  CX, $16
	JAE   whole
	BZHIL CX, BX, BX
	KMOVW BX, K1

whole:
	KSHIFTRW    $8, K1, K2
	VMOVDQU64.Z (SI), K1, Z2
	VMOVDQU64.Z 64(SI), K2, Z3
	VPUNPCKLQDQ Z3, Z2, Z0
	VPUNPCKHQDQ Z3, Z2, Z1
	VPMULLQ     MULTIPLIER, Z0, Z0
	VPMULLQ     MULTIPLIER, Z1, Z1
	SCALE(Z0, BUCKETS)             // the first bucket
	SCALE(Z1, VALUES)
	VPADDQ      ONE, Z1, Z1        // the fingerprint
	VPERMQ      Z1, IN_ORDER, Z2
	VPMOVQD     Z2, (DI)

	VPMULLQ MIX1, Z1, Z1 // a fingerprint is too short for the first fold to change it
	FOLD(Z1)
	VPMULLQ MIX2, Z1, Z1
	FOLD(Z1)
	SCALE(Z1, BUCKETS)   // the pivot

	VPORQ      ODD, Z1, Z2
	VPSUBQ     Z0, Z2, Z2
	VPADDQ     BUCKETS, Z2, Z3
	VPMINUQ    Z3, Z2, Z2
	VPTERNLOGQ $0x78, GROWN, Z1, Z2 // the second bucket is Z2 ^ Z1&GROWN

	VPSLLVQ     SHIFT, Z0, Z0
	VPSLLVQ     SHIFT, Z2, Z2
	VPERMQ      Z0, IN_ORDER, Z0
	VPERMQ      Z2, IN_ORDER, Z2
	VMOVDQU64   Z0, (R9)
	VMOVDQU64   Z2, (batch_seconds-batch_firsts)(R9)
	FETCH4(0)
	FETCH4(4)
	CMPB        both+96(FP), $0
	JEQ         fetched
	FETCH4(const_batchSize)
	FETCH4((const_batchSize+4))

fetched:
	ADDQ $128, SI
	ADDQ $64, R9
	ADDQ $32, DI
	SUBQ $16, CX
	JG   group
	VZEROUPPER

done:
	RET

// func fetchBMI2(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash, values, bucketBytes uint64, from int, both bool)
TEXT ·fetchBMI2(SB), NOSPLIT, $16-97
	MOVQ  b+0(FP), DI
	MOVQ  bytes_base+8(FP), R8
	MOVQ  hashes_base+48(FP), SI
	MOVQ  from+88(FP), CX
	MOVQ  hashes_len+56(FP), AX
	ADDQ  CX, AX
	MOVQ  AX, end-8(SP)
	BSFQ  bucketBytes+80(FP), R9  // from a bucket's number to its offset
	SHRXQ R9, bytes_len+16(FP), R10 // the number of buckets
	MOVQ  grownBits+32(FP), R11
	LEAQ  1(R11)(R11*1), AX
	MOVQ  AX, odd-16(SP)
	MOVQ  $0xff51afd7ed558ccd, R12
	MOVQ  $0xc4ceb9fe1a85ec53, R13
	JMP   test

	PCALIGN $32
next:
	MOVQ       (SI), DX
	IMULQ      multiplier+40(FP), DX
	MULXQ      R10, AX, BX           // the first bucket
	SHLXQ      R9, BX, AX
	MOVQ       AX, batch_firsts(DI)(CX*8)
	PREFETCHT0 (R8)(AX*1)

	MOVQ  8(SI), DX
	IMULQ multiplier+40(FP), DX
	MULXQ values+72(FP), AX, DX
	INCQ  DX                     // the fingerprint
	MOVL  DX, batch_fingerprints(DI)(CX*4)
	IMULQ R12, DX                // it is too short for the first fold to change it
	MOVQ  DX, AX
	SHRQ  $33, AX
	XORQ  AX, DX
	IMULQ R13, DX
	MOVQ  DX, AX
	SHRQ  $33, AX
	XORQ  AX, DX
	MULXQ R10, AX, DX            // the pivot

	MOVQ    odd-16(SP), AX
	ORQ     DX, AX
	SUBQ    BX, AX
	LEAQ    (AX)(R10*1), BX
	CMOVQCS BX, AX
	ANDQ    R11, DX
	XORQ    DX, AX          // the second bucket
	SHLXQ   R9, AX, AX
	MOVQ    AX, batch_seconds(DI)(CX*8)
	CMPB    both+96(FP), $0
	JEQ     fetched
	PREFETCHT0 (R8)(AX*1)

fetched:
	ADDQ $16, SI
	INCQ CX

test:
	CMPQ CX, end-8(SP)
	JB   next
	RET

// func probe16AVX2(b *batch, bytes []byte, found []bool)
TEXT ·probe16AVX2(SB), NOSPLIT, $0-56
	MOVQ b+0(FP), DI
	MOVQ bytes_base+8(FP), R8
	MOVQ found_base+32(FP), SI
	MOVQ found_len+40(FP), R11
	XORL CX, CX
	JMP  test

	PCALIGN $32
next:
	MOVQ         batch_firsts(DI)(CX*8), AX
	MOVQ         batch_seconds(DI)(CX*8), DX
	VMOVQ        (R8)(AX*1), X0
	VMOVHPS      (R8)(DX*1), X0, X0
	VPBROADCASTW batch_fingerprints(DI)(CX*4), X1
	VPCMPEQW     X1, X0, X0
	VPTEST       X0, X0
	SETNE        (SI)(CX*1)
	INCQ         CX

test:
	CMPQ CX, R11
	JB   next
	RET

// func probe32AVX2(b *batch, bytes []byte, found []bool)
TEXT ·probe32AVX2(SB), NOSPLIT, $0-56
	MOVQ b+0(FP), DI
	MOVQ bytes_base+8(FP), R8
	MOVQ found_base+32(FP), SI
	MOVQ found_len+40(FP), R11
	XORL CX, CX
	JMP  test

	PCALIGN $32
next:
	MOVQ         batch_firsts(DI)(CX*8), AX
	MOVQ         batch_seconds(DI)(CX*8), DX
	VPBROADCASTD batch_fingerprints(DI)(CX*4), X2
	VPCMPEQD     (R8)(AX*1), X2, X0
	VPCMPEQD     (R8)(DX*1), X2, X1
	VPOR         X1, X0, X0
	VPTEST       X0, X0
	SETNE        (SI)(CX*1)
	INCQ         CX

test:
	CMPQ CX, R11
	JB   next
	RET

// EMPTY sets slot to the number of a bucket's first empty slot, or to 4.
#define EMPTY(bucket, slot) \
	VPCMPEQD  X3, bucket, bucket; \
	VMOVMSKPS bucket, slot;       \
	ORL       $16, slot;          \
	BSFL      slot, slot

// func place32AVX2(b *batch, bytes []byte, pageStates *uint8, start, end int, stopAtHeld bool) (next int, untouched bool)
TEXT ·place32AVX2(SB), NOSPLIT, $0-73
	MOVQ    b+0(FP), DI
	MOVQ    bytes_base+8(FP), R8
	MOVQ    pageStates+32(FP), R10
	MOVQ    start+40(FP), CX
	MOVQ    end+48(FP), R11
	MOVBLZX stopAtHeld+56(FP), R12
	MOVB    $0, untouched+72(FP)
	VPXOR   X3, X3, X3
	JMP     test

	PCALIGN $32
next:
	MOVQ    batch_firsts(DI)(CX*8), AX
	MOVQ    batch_seconds(DI)(CX*8), DX
	VMOVDQU (R8)(AX*1), X0
	VMOVDQU (R8)(DX*1), X1
	TESTL   R12, R12
	JZ      choose

	VPBROADCASTD batch_fingerprints(DI)(CX*4), X2
	VPCMPEQD     X0, X2, X4
	VPCMPEQD     X1, X2, X2
	VPOR         X4, X2, X2
	VPTEST       X2, X2
	JNZ          done

choose:
	EMPTY(X0, BX)
	EMPTY(X1, SI)
	CMPL    SI, BX
	CMOVQCS DX, AX // the second bucket, if it is emptier
	CMOVLCS SI, BX
	CMPL    BX, $4
	JEQ     done

	LEAQ (AX)(BX*4), AX
	MOVQ AX, DX
	SHRQ $const_pageShift, DX
	NEGQ DX
	CMPB (R10)(DX*1), $const_touchedState
	JNE  untouched
	MOVL batch_fingerprints(DI)(CX*4), DX
	MOVL DX, (R8)(AX*1)
	INCQ CX

test:
	CMPQ CX, R11
	JLT  next

done:
	MOVQ CX, next+64(FP)
	RET

untouched:
	MOVB $1, untouched+72(FP)
	JMP  done
