// All that is particular to the hardware. The tests put an emulator in this file's place.

#define FUNCTION __device__ __forceinline__
#define KERNEL extern "C" __global__ __launch_bounds__(256) void
#define ARGUMENT const __grid_constant__

typedef unsigned Pair;  // two bfloat16, the first in the low half
typedef unsigned long long Word;

extern __shared__ __align__(16) char shared_memory[];

FUNCTION Pair pack(float first, float second) {
  Pair pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

FUNCTION Pair pack_rectified(float first, float second) {
  Pair pair;
  asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// All ones in each half that is above zero.
FUNCTION Pair where_positive(Pair pair) {
  Pair bits;
  asm("set.gt.u32.bf16x2 %0, %1, %2;" : "=r"(bits) : "r"(pair), "r"(0));
  return bits;
}

// totals (16 × 8) += a (16 × 16) × b (16 × 8), each spread over the warp.
FUNCTION void multiply(float (&totals)[4], uint4 a, Pair b0, Pair b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

FUNCTION unsigned in_shared(const char* row) { return (unsigned)__cvta_generic_to_shared(row); }

// These move 8 × 8 matrices. Lane 8m + i names row i of matrix m.
FUNCTION uint2 load_two(const char* row) {
  uint2 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
               : "=r"(m.x), "=r"(m.y) : "r"(in_shared(row)) : "memory");
  return m;
}

FUNCTION uint2 load_two_transposed(const char* row) {
  uint2 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
               : "=r"(m.x), "=r"(m.y) : "r"(in_shared(row)) : "memory");
  return m;
}

FUNCTION uint4 load_four_transposed(const char* row) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(in_shared(row)) : "memory");
  return m;
}

FUNCTION void store_four_transposed(char* row, uint4 m) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};"
               :: "r"(in_shared(row)), "r"(m.x), "r"(m.y), "r"(m.z), "r"(m.w) : "memory");
}

// A load that the compiler leaves where it stands, so that it can travel during a wait.
FUNCTION uint4 load_early(const uint4* place) {
  uint4 m;
  asm volatile("ld.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "l"(place) : "memory");
  return m;
}

FUNCTION void add_to_word(Word* word, Word term) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" :: "l"(word), "l"(term) : "memory");
}

FUNCTION Word read_word(const Word* word) {
  Word value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}
