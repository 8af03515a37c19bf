// ResNet20's loss and gradient for one image a block.

constexpr int CROP_PADDING = 4;

// A layer whose moments are announced, and what will be added to its output.
template <int C> struct Pending { Totals<C> z; Share<C> skip; };
// A layer whose slopes are announced, and its standardised activation.
template <int C> struct Returning { Share<C> slopes, x; };

FUNCTION void load_image(const Batch& batch, long long which) {
  int top = 0, left = 0, flip = 0;
  if (const long long* crop = batch.crops)
    crop += 3 * blockIdx.x, top = crop[0] - CROP_PADDING, left = crop[1] - CROP_PADDING, flip = crop[2];
  UNROLL for (int i = 0; i < 32 * 32; i += THREADS) {
    unsigned y = top + i / 32 + warp(), x = left + (flip ? 31 - lane() : lane());
    float colours[3];
    UNROLL for (int c = 0; c < 3; c++)
      colours[c] = y < 32 && x < 32 ? batch.images[((which * 3 + c) * 32 + y) * 32 + x] : batch.fill[c];
    block().image[i + threadIdx.x] = pack(make_float4(colours[0], colours[1], colours[2], 0));
  }
}

// With zeros for 13 more channels, the stem is a layer like the six after it.
FUNCTION void put_image() {
  UNROLL for (int i = 0; i < 32 * 32; i += THREADS) {
    uint2 colours = block().image[i + threadIdx.x];
    uint4* pixel = (uint4*)(block().inputs + (i / 32 + warp() + 1) * Shape<16>::LINE + (lane() + 1) * Shape<16>::PIXEL);
    pixel[0] = make_uint4(colours.x, colours.y, 0, 0), pixel[1] = make_uint4(0, 0, 0, 0);
  }
}

template <bool TRAIN, int FROM, int C, int TAPS>
FUNCTION Totals<C> convolved(const Batch& batch, int layer, const Filter<FROM, C, TAPS>& filter) {
  Totals<C> z = {};
  convolve<false>(z, block().inputs, filter);
  announce_moments<TRAIN>(batch, layer, z);
  return z;
}

// It finishes the layer before `first`, and leaves its own last one pending, so that weights load during waits.
template <bool TRAIN, int FROM, int C>
FUNCTION Pending<C> forward_block(const Batch& batch, int first, const Pending<FROM>& before) {
  int shortcut = first + 1, second = first + 1 + (FROM != C);
  Pending<C> after;
  Filter<FROM, C, 9> first_filter(batch.filters + batch.layers[first].forward);
  Share<FROM> input = activated<true>(batch, first - 1, standardised<TRAIN>(batch, first - 1, before.z), &before.skip);
  if (TRAIN) save(batch, first - 1, OUTPUT, input);
  put(block().inputs, input);
  __syncthreads();
  Totals<C> z = convolved<TRAIN>(batch, first, first_filter), bypass;
  if constexpr (FROM == C) {
    after.skip = input;
  } else {
    bypass = convolved<TRAIN>(batch, shortcut, Filter<FROM, C, 1>(batch.filters + batch.layers[shortcut].forward));
    clear_border<C>(block().inputs);
  }
  Filter<C, C, 9> second_filter(batch.filters + batch.layers[second].forward);
  put(block().inputs, activated<true>(batch, first, standardised<TRAIN>(batch, first, z)));
  if (FROM != C) after.skip = activated<false>(batch, shortcut, standardised<TRAIN>(batch, shortcut, bypass));
  __syncthreads();
  after.z = convolved<TRAIN>(batch, second, second_filter);
  return after;
}

template <bool TRAIN, int C>
FUNCTION Pending<C> forward_blocks(const Batch& batch, int first, int count, Pending<C> pending) {
  _Pragma("unroll 1") for (int i = 0; i < count; i++) pending = forward_block<TRAIN, C, C>(batch, first + 2 * i, pending);
  return pending;
}

template <typename Combine>
FUNCTION float over_lanes(float value, int lanes, Combine combine) {
  UNROLL for (int apart = 1; apart < lanes; apart *= 2) value = combine(value, __shfl_xor_sync(~0u, value, apart));
  return value;
}

FUNCTION float sum_over_lanes(float value, int lanes) {
  return over_lanes(value, lanes, [](float a, float b) { return a + b; });
}

// Leaves the features and the logits in shared memory.
FUNCTION void classify(const Batch& batch, const Share<FEATURES>& output) {
  Block& own = block();
  float sums[2][2] = {};
  EACH_PAIR(FEATURES, r, j) sums[j][0] += unpack(output.at[r][j], 0) + unpack(output.at[r][j], 1);
  float sum = over_image<FEATURES>(sums, LAYERS);
  if (threadIdx.x < 2 * FEATURES && lane() % 2 == 0) own.features[threadIdx.x / 2] = sum / 64;
  __syncthreads();
  const float *weights = batch.values + batch.head, *biases = weights + batch.classes * FEATURES;
  for (int first = 0; first < batch.classes; first += THREADS / 4) {
    int c = first + threadIdx.x / 4;
    float logit = 0;
    if (c < batch.classes) {
      logit = lane() % 4 ? 0 : biases[c];
      UNROLL for (int i = 0; i < FEATURES; i += 4)
        logit += weights[c * FEATURES + i + lane() % 4] * own.features[i + lane() % 4];
    }
    logit = sum_over_lanes(logit, 4);
    if (lane() % 4 == 0) own.logits[c] = logit;
  }
  __syncthreads();
}

// Writes the loss, and leaves its slopes by the logits in shared memory.
FUNCTION void compare(const Batch& batch, int label) {
  Block& own = block();
  float largest = own.logits[0], total = 0;
  for (int c = lane(); c < batch.classes; c += 32) largest = fmaxf(largest, own.logits[c]);
  largest = over_lanes(largest, 32, [](float a, float b) { return fmaxf(a, b); });
  for (int c = lane(); c < batch.classes; c += 32) total += expf(own.logits[c] - largest);
  total = sum_over_lanes(total, 32);
  int c = threadIdx.x;
  if (c < batch.classes) own.errors[c] = expf(own.logits[c] - largest) / total - (c == label);
  if (c == label) batch.outputs[blockIdx.x] = logf(total) + largest - own.logits[c];
  __syncthreads();
}

template <bool TRAIN>
FUNCTION void forward(const Batch& batch, long long which, Share<FEATURES>& x, Share<FEATURES>& output) {
  Filter<16, 16, 9> filter(batch.filters + batch.layers[0].forward);
  load_norms<TRAIN>(batch);
  load_image(batch, which);
  clear_border<16>(block().inputs);
  put_image();
  __syncthreads();
  Pending<16> fine = forward_blocks<TRAIN>(batch, 1, 3, Pending<16>{convolved<TRAIN>(batch, 0, filter), {}});
  Pending<32> middle = forward_blocks<TRAIN>(batch, 10, 2, forward_block<TRAIN, 16, 32>(batch, 7, fine));
  Pending<64> coarse = forward_blocks<TRAIN>(batch, 17, 2, forward_block<TRAIN, 32, 64>(batch, 14, middle));
  x = standardised<TRAIN>(batch, LAYERS - 1, coarse.z);
  output = activated<true>(batch, LAYERS - 1, x, &coarse.skip);
  classify(batch, output);
}

template <int C>
FUNCTION Share<C> through_relu(const Totals<C>& slopes, const Share<C>& output) {
  Share<C> result;
  EACH_PAIR(C, r, j) result.at[r][j] = pack(slopes.at[r][2 * j], slopes.at[r][2 * j + 1]) & where_positive(output.at[r][j]);
  return result;
}

FUNCTION Returning<FEATURES> backward_head(const Batch& batch, const Share<FEATURES>& x, const Share<FEATURES>& output) {
  const Block& own = block();
  float both[2] = {};
  _Pragma("unroll 4") for (int c = lane() % 4; c < batch.classes; c += 4)
    UNROLL for (int j = 0; j < 2; j++)
      both[j] += own.errors[c] * batch.values[batch.head + c * FEATURES + Shape<FEATURES>::channel(j)];
  UNROLL for (int j = 0; j < 2; j++) both[j] = sum_over_lanes(both[j], 4) / 64;
  Totals<FEATURES> slopes;
  EACH_PAIR(FEATURES, r, j) slopes.at[r][2 * j] = slopes.at[r][2 * j + 1] = both[j];
  Returning<FEATURES> last = {through_relu(slopes, output), x};
  announce_slopes(batch, LAYERS - 1, last.slopes, x);
  int weights = batch.classes * FEATURES;
  for (int i = threadIdx.x; i < weights + batch.classes; i += THREADS)
    write_slot(batch, batch.head_slots + i,
               i < weights ? own.errors[i / FEATURES] * own.features[i % FEATURES] : own.errors[i - weights]);
  return last;
}

template <int FROM, int C, int TAPS>
FUNCTION void weigh_layer(const Batch& batch, int layer, const char* slopes) {
  uint2* gradient = (uint2*)(own_gradient(batch) + batch.layers[layer].weight_slots);
  weigh<FROM, C, TAPS>(gradient, block().inputs, slopes, block().partials);
}

// A layer's weights get their gradient while the sums of the layer below it travel.
template <int FROM, int C>
FUNCTION Returning<FROM> backward_block(const Batch& batch, int first, const Returning<C>& after, bool is_new_size) {
  int shortcut = first + 1, second = first + 1 + (FROM != C);
  char *inputs = block().inputs, *slopes = block().slopes, *bypass_slopes = slopes + (FROM != C) * Shape<C>::TILE;
  Returning<C> hidden;
  Share<C> bypass;
  {
    Filter<C, C, 9> filter(batch.filters + batch.layers[second].backward);
    hidden.x = recall<C>(batch, first, STANDARDISED);
    if (FROM != C) bypass = recall<C>(batch, shortcut, STANDARDISED);
    put(slopes, through_norm(batch, second, after.slopes, after.x));
    if (is_new_size) clear_border<C>(slopes);
    __syncthreads();
    Totals<C> totals = {};
    convolve<true>(totals, slopes, filter);
    Share<C> output = activated<true>(batch, first, hidden.x);
    put(inputs, output);
    hidden.slopes = through_relu(totals, output);
  }
  announce_slopes(batch, first, hidden.slopes, hidden.x);
  if (FROM != C) announce_slopes(batch, shortcut, after.slopes, bypass);
  weigh_layer<C, C, 9>(batch, second, slopes);

  Filter<C, FROM, 9> filter(batch.filters + batch.layers[first].backward);
  Share<FROM> input = recall<FROM>(batch, first - 1, OUTPUT);
  put(slopes, through_norm(batch, first, hidden.slopes, hidden.x));
  Returning<FROM> before;
  before.x = recall<FROM>(batch, first - 1, STANDARDISED);
  Totals<FROM> totals = {};
  if constexpr (FROM == C) {
    EACH_PAIR(C, r, j) UNROLL for (int i = 0; i < 2; i++) totals.at[r][2 * j + i] = unpack(after.slopes.at[r][j], i);
    __syncthreads();
  } else {
    Filter<C, FROM, 1> bypass_filter(batch.filters + batch.layers[shortcut].backward);
    put(bypass_slopes, through_norm(batch, shortcut, after.slopes, bypass));
    clear_border<C>(bypass_slopes);
    clear_border<FROM>(inputs);
    __syncthreads();
    convolve<true>(totals, bypass_slopes, bypass_filter);
  }
  convolve<true>(totals, slopes, filter);
  put(inputs, input);
  before.slopes = through_relu(totals, input);
  announce_slopes(batch, first - 1, before.slopes, before.x);
  weigh_layer<FROM, C, 9>(batch, first, slopes);
  if constexpr (FROM != C) weigh_layer<FROM, C, 1>(batch, shortcut, bypass_slopes);
  return before;
}

template <int C>
FUNCTION Returning<C> backward_blocks(const Batch& batch, int first, int count, Returning<C> returning) {
  _Pragma("unroll 1") for (int i = count - 1; i >= 0; i--)
    returning = backward_block<C, C>(batch, first + 2 * i, returning, i == count - 1);
  return returning;
}

// With the running statistics, so any number of blocks can run, in any order.
KERNEL find_logits(ARGUMENT Batch batch) {
  Share<FEATURES> x, output;
  forward<false>(batch, blockIdx.x, x, output);
  if (threadIdx.x < batch.classes) batch.outputs[(long long)blockIdx.x * batch.classes + threadIdx.x] = block().logits[threadIdx.x];
}

// The blocks wait for each other, so all must be on the GPU at once.
KERNEL find_gradients(ARGUMENT Batch batch) {
  Share<FEATURES> x, output;
  long long which = batch.cases[blockIdx.x];
  int label = batch.labels[which];
  forward<true>(batch, which, x, output);
  compare(batch, label);
  Returning<64> coarse = backward_blocks(batch, 17, 2, backward_head(batch, x, output));
  Returning<32> middle = backward_blocks(batch, 10, 2, backward_block<32, 64>(batch, 14, coarse, false));
  Returning<16> fine = backward_blocks(batch, 1, 3, backward_block<16, 32>(batch, 7, middle, false));
  put(block().slopes, through_norm(batch, 0, fine.slopes, fine.x));
  put_image();
  __syncthreads();
  weigh_layer<16, 16, 9>(batch, 0, block().slopes);
  update_statistics(batch);
}
