// Stands in for the kernels' instructions.cuh, after the layouts in NVIDIA's PTX manual. Each thread is a fibre.
//
// A warp runs alone until its block's next barrier, and shared memory starts as NaN, so that a missing barrier
// or border shows in the result.
#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#define FUNCTION inline
#define KERNEL void
#define ARGUMENT const

typedef unsigned Pair;
typedef unsigned long long Word;
struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
struct int4 { int x, y, z, w; };
struct float4 { float x, y, z, w; };
uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
long long __float2ll_rn(float value) { return llrintf(value); }
float __fdividef(float a, float b) { return a / b; }
float rsqrtf(float value) { return 1 / sqrtf(value); }
void __trap() { abort(); }

struct { unsigned x; } threadIdx, blockIdx, gridDim;
char* shared_memory;

enum State { NEW, READY, IN_WARP, AT_BARRIER, POLLING, DONE };
struct Fibre { State state; jmp_buf place; };
Fibre* fibre;
jmp_buf scheduler;
std::function<void()> kernel;

void wait(State state) {
  fibre->state = state;
  if (!_setjmp(fibre->place)) _longjmp(scheduler, 1);
}

void resume(Fibre& next, char* stack, size_t size) {
  fibre = &next;
  if (_setjmp(scheduler)) return;
  if (next.state != NEW) _longjmp(next.place, 1);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {stack, 0, size};
  makecontext(&start, [] { kernel(), wait(DONE); }, 0);
  setcontext(&start);
}

// A warp's instruction: every lane leaves its operands, and the last one computes for all.
struct Lane { char* row; unsigned in[6], out[4]; float totals[4]; } lanes[32];
void (*instruction)();
Lane& together(Lane own, void (*compute)()) {
  lanes[threadIdx.x % 32] = own, instruction = compute;
  wait(IN_WARP);
  return lanes[threadIdx.x % 32];
}

bool is_reversed;

void run(unsigned first, unsigned count, int shared_bytes) {
  const size_t STACK = 1 << 16;
  static std::vector<char> stacks;
  stacks.resize(std::max(stacks.size(), count * 256 * STACK));
  std::vector<char> memory(count * shared_bytes, -1);
  std::vector<Fibre> fibres(count * 256, {NEW});
  for (unsigned done = 0; done < count;) {
    done = 0;
    for (unsigned block = 0; block < count; block++) {
      blockIdx.x = first + block, shared_memory = &memory[block * shared_bytes];
      Fibre* own = &fibres[block * 256];
      for (int turn = 0; turn < 8; turn++) {
        int base = 32 * (is_reversed ? 7 - turn : turn), arrived;
        do {
          arrived = 0;
          for (int i = base; i < base + 32; i++) {
            threadIdx.x = i;
            if (own[i].state == NEW || own[i].state == READY || own[i].state == POLLING)
              resume(own[i], &stacks[(block * 256 + i) * STACK], STACK);
            arrived += own[i].state == IN_WARP;
          }
          if (arrived % 32) abort();  // the warp has come apart
          if (arrived) instruction();
          for (int i = base; i < base + arrived; i++) own[i].state = READY;
        } while (arrived);
      }
      int waiting = 0, ended = 0;
      for (int i = 0; i < 256; i++) waiting += own[i].state == AT_BARRIER, ended += own[i].state == DONE;
      if (waiting && ended) abort();
      for (int i = 0; waiting == 256 && i < 256; i++) own[i].state = READY;
      done += ended == 256;
    }
  }
}

void __syncthreads() { wait(AT_BARRIER); }
void add_to_word(Word* word, Word term) { *word += term; }
Word read_word(const Word* word) { return wait(POLLING), *word; }
uint4 load_early(const uint4* place) { return *place; }

unsigned rounded(float value) {
  unsigned bits;
  memcpy(&bits, &value, 4);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
float half_of(Pair pair, int which) { return __uint_as_float(pair >> 16 * which << 16); }
Pair pack(float first, float second) { return rounded(first) | rounded(second) << 16; }
Pair pack_rectified(float first, float second) { return pack(first < 0 ? 0 : first, second < 0 ? 0 : second); }
Pair where_positive(Pair pair) { return (half_of(pair, 0) > 0) * 0xffffu | (half_of(pair, 1) > 0) * 0xffff0000u; }

float __shfl_xor_sync(unsigned, float value, unsigned apart) {
  return together({nullptr, {apart}, {}, {value}}, [] {
    for (int i = 0; i < 32; i++) lanes[i].totals[1] = lanes[i ^ lanes[i].in[0]].totals[0];
  }).totals[1];
}

void multiply(float (&totals)[4], uint4 a, Pair b0, Pair b1) {
  Lane& own = together({nullptr, {a.x, a.y, a.z, a.w, b0, b1}, {}, {totals[0], totals[1], totals[2], totals[3]}}, [] {
    float a[16][16], b[16][8], product[16][8] = {};
    for (int i = 0; i < 32; i++)
      for (int half = 0; half < 2; half++) {
        int group = i / 4, k = i % 4 * 2 + half;
        for (int r = 0; r < 4; r++) a[group + r % 2 * 8][k + r / 2 * 8] = half_of(lanes[i].in[r], half);
        for (int r = 0; r < 2; r++) b[k + 8 * r][group] = half_of(lanes[i].in[4 + r], half);
      }
    for (int m = 0; m < 16; m++)
      for (int k = 0; k < 16; k++)
        for (int n = 0; n < 8; n++) product[m][n] += a[m][k] * b[k][n];
    for (int i = 0; i < 32; i++)
      for (int r = 0; r < 4; r++) lanes[i].totals[r] += product[i / 4 + r / 2 * 8][i % 4 * 2 + r % 2];
  });
  memcpy(totals, own.totals, sizeof totals);
}

template <int COUNT, bool TRANSPOSED, bool STORES>
void move_matrices() {
  for (int m = 0; m < COUNT; m++)
    for (int i = 0; i < 32; i++)
      for (int half = 0; half < 2; half++) {
        int group = i / 4, k = i % 4 * 2 + half;
        char* row = lanes[8 * m + (TRANSPOSED ? k : group)].row;
        if ((row - shared_memory) % 16) abort();
        char* entry = row + 2 * (TRANSPOSED ? group : k);
        if (STORES) memcpy(entry, (char*)&lanes[i].in[m] + 2 * half, 2);
        else memcpy((char*)&lanes[i].out[m] + 2 * half, entry, 2);
      }
}

template <typename Matrices, bool TRANSPOSED>
Matrices load(const char* row) {
  Matrices matrices;
  memcpy(&matrices, together({(char*)row}, move_matrices<sizeof matrices / 4, TRANSPOSED, false>).out, sizeof matrices);
  return matrices;
}

uint2 load_two(const char* row) { return load<uint2, false>(row); }
uint2 load_two_transposed(const char* row) { return load<uint2, true>(row); }
uint4 load_four_transposed(const char* row) { return load<uint4, true>(row); }
void store_four_transposed(char* row, uint4 m) { together({row, {m.x, m.y, m.z, m.w}}, move_matrices<4, true, true>); }

// The test's entries, one for each kernel.
#define EMULATE(name, Argument, are_together)                                              \
  extern "C" void emulate_##name(unsigned blocks, int shared_bytes, Argument* argument, bool reversed) { \
    kernel = [=] { name(*argument); }, gridDim.x = blocks, is_reversed = reversed;         \
    for (unsigned first = 0, count = are_together ? blocks : 1; first < blocks; first += count) \
      run(first, count, shared_bytes);                                                     \
  }
