// BatchNorm, the only place where the images of a batch meet.
//
// Each block adds its sums to 64-bit words, in fixed point, so the order of arrival changes no bit. A word's
// lowest byte counts the blocks, so that reading the sum is also the wait for it. A block announces its
// sums as soon as it has them, and does other work before it collects. Both steps synchronise its threads.

constexpr float EPSILON = 1e-5f, MOMENTUM = 0.1f;
constexpr float UNIT = 1 << 28, LARGEST_TERM = 1 << 19;  // 255 terms then fit in 56 bits
constexpr int MOST_POLLS = 1 << 24;                      // some seconds: end with an error rather than hang

// Thread i < 2C gets the image's sum of own[channel i / 2][i % 2]. Calls that may overlap take turns.
template <int C>
FUNCTION float over_image(const float (&own)[2][2], int turn) {
  bool odd = lane() & 1, upper = lane() & 2;
  float both[2];
  UNROLL for (int j = 0; j < 2; j++)
    both[j] = (odd ? own[j][1] : own[j][0]) + __shfl_xor_sync(~0u, odd ? own[j][0] : own[j][1], 1);
  float(&of_warps)[WARPS][32] = block().of_warps[turn % 4];
  of_warps[warp()][lane() / 4 * 2 + 16 * upper + odd] =
      (upper ? both[1] : both[0]) + __shfl_xor_sync(~0u, upper ? both[0] : both[1], 2);
  __syncthreads();
  float sum = 0;
  if (threadIdx.x < 2 * C) {
    UNROLL for (int strip = 0; strip < Shape<C>::STRIPS; strip++)
      sum += of_warps[warp() * Shape<C>::STRIPS + strip][lane()] + of_warps[4 + warp() * Shape<C>::STRIPS + strip][lane()];
  }
  return sum;
}

FUNCTION Word* own_word(const Batch& batch, int layer, bool back) {
  int index = 2 * (back * CHANNELS + batch.layers[layer].channel) + threadIdx.x;
  return batch.words + index / 4 * WORD_SPACING + index % 4;
}

FUNCTION void announce(const Batch& batch, int layer, bool back, float term) {
  if (!(fabsf(term) < LARGEST_TERM)) *batch.overflow = __uint_as_float(0x7f800000), term = 0;
  add_to_word(own_word(batch, layer, back), (Word)__float2ll_rn(term * UNIT) * 256 + 1);
}

FUNCTION float mean_over_batch(const Batch& batch, int layer, bool back) {
  const Word* word = own_word(batch, layer, back);
  Word sum;
  for (int polls = 0; (sum = read_word(word)) % 256 != gridDim.x; polls++)
    if (polls == MOST_POLLS) __trap();
  return __fdividef((float)((long long)sum >> 8), UNIT * gridDim.x);
}

template <bool TRAIN, int C>
FUNCTION void announce_moments(const Batch& batch, int layer, const Totals<C>& z) {
  if (!TRAIN) return __syncthreads();
  float own[2][2] = {};
  EACH_PAIR(C, r, j) UNROLL for (int i = 0; i < 2; i++) {
    float value = z.at[r][2 * j + i];
    own[j][0] += value, own[j][1] += value * value;
  }
  float sum = over_image<C>(own, layer);
  if (threadIdx.x < 2 * C) announce(batch, layer, false, sum / (Shape<C>::SIDE * Shape<C>::SIDE));
}

template <bool TRAIN, int C>
FUNCTION Share<C> standardised(const Batch& batch, int layer, const Totals<C>& z) {
  float(*moments)[2] = block().moments + batch.layers[layer].channel;
  if (TRAIN) {
    if (threadIdx.x < 2 * C) {
      float own = mean_over_batch(batch, layer, false), other = __shfl_xor_sync(~0u, own, 1);
      moments[threadIdx.x / 2][lane() % 2] = lane() % 2 ? fmaxf(own - other * other, 0) : own;
    }
    __syncthreads();
  }
  Share<C> result;
  UNROLL for (int j = 0; j < 2; j++) {
    const float* own = moments[Shape<C>::channel(j)];
    float scale = rsqrtf(own[1] + EPSILON), shift = -own[0] * scale;
    UNROLL for (int r = 0; r < Shape<C>::ROWS; r++)
      result.at[r][j] = pack(z.at[r][2 * j] * scale + shift, z.at[r][2 * j + 1] * scale + shift);
  }
  if (TRAIN) save(batch, layer, STANDARDISED, result);
  return result;
}

// Scale and shift, add the skip connection if there is one, and perhaps apply the ReLU.
template <bool RELU, int C>
FUNCTION Share<C> activated(const Batch& batch, int layer, const Share<C>& x, const Share<C>* skip = nullptr) {
  Share<C> result;
  UNROLL for (int j = 0; j < 2; j++) {
    int channel = batch.layers[layer].channel + Shape<C>::channel(j);
    float scale = block().norms[0][channel], shift = block().norms[1][channel];
    UNROLL for (int r = 0; r < Shape<C>::ROWS; r++) {
      float two[2];
      UNROLL for (int i = 0; i < 2; i++) {
        two[i] = unpack(x.at[r][j], i) * scale + shift;
        if (skip) two[i] += unpack(skip->at[r][j], i);
      }
      result.at[r][j] = RELU ? pack_rectified(two[0], two[1]) : pack(two[0], two[1]);
    }
  }
  return result;
}

// `slopes` are of the loss by the layer's output. Their sums are also the gradients of shift and scale.
template <int C>
FUNCTION void announce_slopes(const Batch& batch, int layer, const Share<C>& slopes, const Share<C>& x) {
  float own[2][2] = {};
  EACH_PAIR(C, r, j) UNROLL for (int i = 0; i < 2; i++) {
    float slope = unpack(slopes.at[r][j], i);
    own[j][0] += slope, own[j][1] += slope * unpack(x.at[r][j], i);
  }
  float sum = over_image<C>(own, layer);
  if (threadIdx.x >= 2 * C) return;
  announce(batch, layer, true, sum);
  write_slot(batch, batch.layers[layer].norm_slots + (lane() % 2 ? 0 : C) + threadIdx.x / 2, sum);
}

// The slopes by the convolution's output.
template <int C>
FUNCTION Share<C> through_norm(const Batch& batch, int layer, const Share<C>& slopes, const Share<C>& x) {
  int first = batch.layers[layer].channel;
  if (threadIdx.x < 2 * C)
    block().drifts[first + threadIdx.x / 2][lane() % 2] =
        mean_over_batch(batch, layer, true) / (Shape<C>::SIDE * Shape<C>::SIDE);
  __syncthreads();
  Share<C> result;
  UNROLL for (int j = 0; j < 2; j++) {
    int channel = first + Shape<C>::channel(j);
    float scale = block().norms[0][channel] * rsqrtf(block().moments[channel][1] + EPSILON);
    float shift = -scale * block().drifts[channel][0], tilt = -scale * block().drifts[channel][1];
    UNROLL for (int r = 0; r < Shape<C>::ROWS; r++) {
      float two[2];
      UNROLL for (int i = 0; i < 2; i++)
        two[i] = unpack(slopes.at[r][j], i) * scale + (unpack(x.at[r][j], i) * tilt + shift);
      result.at[r][j] = pack(two[0], two[1]);
    }
  }
  return result;
}

template <bool TRAIN>
FUNCTION void load_norms(const Batch& batch) {
  UNROLL for (int layer = 0; layer < LAYERS; layer++) {
    int width = 16 << layer / 7, i = threadIdx.x;
    if (i < 2 * width)
      block().norms[i / width][batch.layers[layer].channel + i % width] = batch.values[batch.layers[layer].norm + i];
  }
  for (int i = threadIdx.x; !TRAIN && i < 2 * CHANNELS; i += THREADS)
    block().moments[i % CHANNELS][i / CHANNELS] = batch.statistics[i];
}

FUNCTION void update_statistics(const Batch& batch) {
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < 2 * CHANNELS; i += gridDim.x * THREADS) {
    int channel = i % CHANNELS;
    float values = gridDim.x * (channel < 7 * 16 ? 1024 : channel < 7 * 48 ? 256 : 64);
    float unbiased = block().moments[channel][i / CHANNELS] * (i < CHANNELS ? 1 : values / (values - 1));
    batch.statistics[i] += MOMENTUM * (unbiased - batch.statistics[i]);
  }
}
