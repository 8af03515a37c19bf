// One image's convolutions, by the eight warps of its block.
//
// An activation is in one of two places. As a tile in shared memory it is channels-last, with a border of
// zeros, and feeds a convolution. In registers each warp has 16 channels of a strip 8 pixels wide and half
// the image high, and each thread two channels of two pixels in every row, as the tensor cores return them.

#define UNROLL _Pragma("unroll")

constexpr int THREADS = 256, WARPS = THREADS / 32;

FUNCTION int lane() { return threadIdx.x % 32; }
FUNCTION int warp() { return threadIdx.x / 32; }
FUNCTION float unpack(Pair pair, int second) { return __uint_as_float(second ? pair & 0xffff0000 : pair << 16); }

template <int C>
struct Shape {
  static constexpr int SIDE = 512 / C, STRIPS = SIDE / 8, ROWS = SIDE / 2;
  // In bytes. The 16 spare ones put eight neighbouring pixels into different banks.
  static constexpr int PIXEL = 2 * C + 16, LINE = (SIDE + 2) * PIXEL, TILE = (SIDE + 2) * LINE;

  static FUNCTION int group() { return warp() % 4 / STRIPS; }
  static FUNCTION int left() { return warp() % STRIPS * 8; }
  static FUNCTION int top() { return warp() / 4 * ROWS; }
  static FUNCTION int channel(int j) { return 16 * group() + lane() / 4 + 8 * j; }
  // This lane's row of the four matrices that hold 16 channels of 2 × 8 pixels.
  static FUNCTION int patch(int group, int y, int x) {
    return (y + 1 + lane() / 16) * LINE + (x + 1 + lane() % 8) * PIXEL + 32 * group + lane() / 8 % 2 * 16;
  }
};

// A thread's part of an activation: [row][2 × channel + pixel] in float32, or [row][channel] in bfloat16.
template <int C> struct Totals { float at[Shape<C>::ROWS][4]; };
template <int C> struct Share { Pair at[Shape<C>::ROWS][2]; };

#define EACH_PAIR(C, r, j) UNROLL for (int r = 0; r < Shape<C>::ROWS; r++) UNROLL for (int j = 0; j < 2; j++)

template <int C>
FUNCTION uint4 two_rows(const Share<C>& share, int r) {
  return make_uint4(share.at[r][0], share.at[r][1], share.at[r + 1][0], share.at[r + 1][1]);
}

template <int C>
FUNCTION void put(char* tile, const Share<C>& share) {
  using S = Shape<C>;
  char* first = tile + S::patch(S::group(), S::top(), S::left());
  UNROLL for (int r = 0; r < S::ROWS; r += 2) store_four_transposed(first + r * S::LINE, two_rows(share, r));
}

template <int C>
FUNCTION void clear_border(char* tile) {
  using S = Shape<C>;
  if (threadIdx.x >= 4 * (S::SIDE + 1)) return;
  int edge = threadIdx.x % 4, along = threadIdx.x / 4 + (edge == 1 || edge == 2), across = edge % 2 * (S::SIDE + 1);
  char* pixel = tile + (edge < 2 ? across * S::LINE + along * S::PIXEL : along * S::LINE + across * S::PIXEL);
  UNROLL for (int i = 0; i < C / 8; i++) ((uint4*)pixel)[i] = make_uint4(0, 0, 0, 0);
}

// The weights that give this warp's channels. layout.py stores them in this order.
template <int FROM, int TO, int TAPS>
struct Filter {
  uint4 at[FROM / 16][TAPS];

  FUNCTION Filter(const uint4* layer) {
    const uint4* own = layer + Shape<TO>::group() * (FROM / 16) * TAPS * 32 + lane();
    UNROLL for (int k = 0; k < FROM / 16; k++)
      UNROLL for (int tap = 0; tap < TAPS; tap++) at[k][tap] = load_early(own + (k * TAPS + tap) * 32);
  }
};

// Adds a convolution of the tile or, going BACK, its transpose. The stride is 2 wherever the width changes.
template <bool BACK, int FROM, int TO, int TAPS>
FUNCTION void convolve(Totals<TO>& totals, const char* tile, const Filter<FROM, TO, TAPS>& filter) {
  using In = Shape<FROM>;
  using Out = Shape<TO>;
  constexpr int STRIDE = FROM == TO ? 1 : 2, FIRST = TAPS == 1, LAST = 2 - FIRST;
  constexpr int LINES = (BACK ? Out::ROWS / STRIDE : Out::ROWS * STRIDE) + 2;
  int x = Out::left() + lane() % 8, top = BACK ? Out::top() / STRIDE : Out::top() * STRIDE;
  UNROLL for (int dx = FIRST; dx <= LAST; dx++) {
    // Going back, a pixel that this tap skipped reads the border.
    int column = !BACK ? STRIDE * x + dx : (x + 1 - dx) % STRIDE ? 0 : (x + 1 - dx) / STRIDE + 1;
    const char* first = tile + top * In::LINE + column * In::PIXEL + lane() / 8 % 2 * 16;
    UNROLL for (int k = 0; k < FROM / 16; k++)
      UNROLL for (int line = 0; line < LINES; line++) {
        uint2 pixels;
        bool is_loaded = false;  // one load serves up to three rows
        UNROLL for (int dy = FIRST; dy <= LAST; dy++) {
          int r = BACK ? (line - 1) * STRIDE + dy - 1 : (line - dy) % STRIDE ? -1 : (line - dy) / STRIDE;
          if (r < 0 || r >= Out::ROWS) continue;
          if (!is_loaded) pixels = load_two(first + line * In::LINE + 32 * k);
          is_loaded = true;
          multiply(totals.at[r], filter.at[k][TAPS == 1 ? 0 : 3 * dy + dx], pixels.x, pixels.y);
        }
      }
  }
}

typedef float4 Partials[WARPS][10][32];  // nine taps, and a shortcut's one

FUNCTION uint2 pack(float4 four) { return make_uint2(pack(four.x, four.y), pack(four.z, four.w)); }

// The image's gradient of a convolution's weights, in pieces of 16 outputs × 8 inputs. If there are fewer
// pieces than warps, several warps take a strip each of one piece.
template <int FROM, int TO, int TAPS>
FUNCTION void weigh(uint2* gradient, const char* inputs, const char* slopes, Partials& partials) {
  using In = Shape<FROM>;
  using Out = Shape<TO>;
  constexpr int STRIDE = FROM == TO ? 1 : 2, FIRST = TAPS == 1, LAST = 2 - FIRST, OWN = TAPS == 1 ? 9 : 0;
  constexpr int PIECES = TO / 16 * (FROM / 8), PARTS = PIECES < WARPS ? WARPS / PIECES : 1;
  _Pragma("unroll 1") for (int task = warp(); task < PIECES * PARTS; task += WARPS) {
    int piece = task / PARTS;
    float totals[TAPS][4] = {};
    _Pragma("unroll 1") for (int left = task % PARTS * 8; left < Out::SIDE; left += 8 * PARTS) {
      const char* first_slopes = slopes + Out::patch(piece / (FROM / 8), 0, left);
      const char* first_inputs =
          inputs + lane() / 8 % 2 * In::LINE + STRIDE * (left + lane() % 8) * In::PIXEL + piece % (FROM / 8) * 16;
      Pair lines[3][In::SIDE + 2];
      UNROLL for (int y = 0; y < Out::SIDE; y += 2) {
        uint4 a = load_four_transposed(first_slopes + y * Out::LINE);
        UNROLL for (int dx = FIRST; dx <= LAST; dx++) {
          UNROLL for (int line = y ? STRIDE * y + 2 : 0; line < STRIDE * (y + 2) + 2; line += 2) {
            uint2 two = load_two_transposed(first_inputs + line * In::LINE + dx * In::PIXEL);
            lines[dx][line] = two.x, lines[dx][line + 1] = two.y;
          }
          UNROLL for (int dy = FIRST; dy <= LAST; dy++)
            multiply(totals[TAPS == 1 ? 0 : 3 * dy + dx], a, lines[dx][STRIDE * y + dy], lines[dx][STRIDE * (y + 1) + dy]);
        }
      }
    }
    UNROLL for (int tap = 0; tap < TAPS; tap++) {
      float4 four = make_float4(totals[tap][0], totals[tap][1], totals[tap][2], totals[tap][3]);
      if (PARTS > 1) partials[task][OWN + tap][lane()] = four;
      else gradient[(piece * TAPS + tap) * 32 + lane()] = pack(four);
    }
  }
  if (PARTS == 1) return;
  __syncthreads();
  for (int i = warp(); i < PIECES * TAPS; i += WARPS) {
    float4 sum = {};
    UNROLL for (int part = 0; part < PARTS; part++) {
      float4 term = partials[i / TAPS * PARTS + part][OWN + i % TAPS][lane()];
      sum.x += term.x, sum.y += term.y, sum.z += term.z, sum.w += term.w;
    }
    gradient[i * 32 + lane()] = pack(sum);
  }
}
