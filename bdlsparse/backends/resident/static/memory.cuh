// What the kernels are given, and what a block keeps. engine.py mirrors Layer and Batch.

constexpr int LAYERS = 21, CHANNELS = 7 * (16 + 32 + 64), FEATURES = 64;

// A convolution with its BatchNorm. In a block the order is first, shortcut, second. All are offsets.
struct Layer {
  int forward, backward;        // into Batch::filters
  int weight_slots, norm_slots; // into an image's gradient
  int norm;                     // into Batch::values: the scales, and then the shifts
  int channel;                  // among the channels of all layers
  int saved;                    // into an image's saved activations: the standardised one, and then the output
};

struct Batch {
  const float* images;
  const long long *labels, *cases;
  const long long* crops;  // top, left and flip for each case, or null
  const float* values;
  const uint4* filters;
  float* statistics;  // the running means, and then the variances
  Word* words;
  uint4* saved;
  unsigned short* gradients;  // bfloat16, a row for each image
  float* outputs;     // each image's loss, or its logits
  float* overflow;
  float fill[3];
  int classes, head, head_slots, slots, saved_size;
  Layer layers[LAYERS];
};

struct Block {
  char inputs[Shape<16>::TILE], slopes[Shape<16>::TILE];
  Partials partials;
  uint2 image[32 * 32];
  float of_warps[4][WARPS][32];
  float norms[2][CHANNELS];    // scales, shifts
  float moments[CHANNELS][2];  // the batch's mean and variance
  float drifts[CHANNELS][2];   // its mean slope, and that of slope × standardised activation
  float features[FEATURES], logits[THREADS], errors[THREADS];
};
static_assert(sizeof(Block) <= SHARED_BYTES, "layout.py must ask for more shared memory");

FUNCTION Block& block() { return *(Block*)shared_memory; }

FUNCTION unsigned short* own_gradient(const Batch& batch) { return batch.gradients + (long long)blockIdx.x * batch.slots; }

FUNCTION void write_slot(const Batch& batch, int slot, float value) { own_gradient(batch)[slot] = pack(value, 0.0f); }

enum Saved { STANDARDISED, OUTPUT };

// Only the thread that saves a value reads it again, so it stays in the registers' order.
template <int C>
FUNCTION uint4* place_of(const Batch& batch, int layer, Saved what) {
  int within = batch.layers[layer].saved + what * (Shape<C>::ROWS / 2) * THREADS + threadIdx.x;
  return batch.saved + (long long)blockIdx.x * batch.saved_size + within;
}

template <int C>
FUNCTION void save(const Batch& batch, int layer, Saved what, const Share<C>& share) {
  uint4* place = place_of<C>(batch, layer, what);
  UNROLL for (int r = 0; r < Shape<C>::ROWS; r += 2) place[r / 2 * THREADS] = two_rows(share, r);
}

template <int C>
FUNCTION Share<C> recall(const Batch& batch, int layer, Saved what) {
  const uint4* place = place_of<C>(batch, layer, what);
  Share<C> share;
  UNROLL for (int r = 0; r < Shape<C>::ROWS; r += 2) {
    uint4 four = load_early(place + r / 2 * THREADS);
    share.at[r][0] = four.x, share.at[r][1] = four.y, share.at[r + 1][0] = four.z, share.at[r + 1][1] = four.w;
  }
  return share;
}
