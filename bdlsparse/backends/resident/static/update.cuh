// The rule of samplers/update.py, on the mean of the images' gradients. A block takes 256 slots.

struct Move {  // engine.py mirrors it
  const uint4* gradients;
  const int4* places;  // each slot's parameter, and that one's two places among the filters; -1 for none
  float *values, *momenta;
  const float* normal;
  unsigned short* filters;
  Word* words;
  int word_count, images;
  float carry, push, decay, noise, move;
};

KERNEL take_step(ARGUMENT Move step) {
  float(*of_warps)[THREADS] = (float(*)[THREADS])shared_memory;
  int slot = blockIdx.x * THREADS + threadIdx.x;
  int4 place = step.places[slot];
  float sums[8] = {}, value = 0, momentum = 0, kick = 0;
  if (place.x >= 0) {
    value = step.values[place.x], momentum = step.momenta[place.x];
    if (step.noise) kick = step.noise * step.normal[place.x];
  }
  _Pragma("unroll 8") for (int image = warp(); image < step.images; image += WARPS) {
    uint4 eight = step.gradients[(image * gridDim.x + blockIdx.x) * 32 + lane()];
    Pair pairs[4] = {eight.x, eight.y, eight.z, eight.w};
    UNROLL for (int i = 0; i < 8; i++) sums[i] += unpack(pairs[i / 2], i % 2);
  }
  UNROLL for (int i = 0; i < 8; i++) of_warps[warp()][8 * lane() + i] = sums[i];
  __syncthreads();
  if (slot < step.word_count) step.words[slot] = 0;
  if (place.x < 0) return;
  float gradient = 0;
  UNROLL for (int i = 0; i < WARPS; i++) gradient += of_warps[i][threadIdx.x];
  momentum = step.carry * momentum + step.push * (gradient / step.images + step.decay * value) + kick;
  value += step.move * momentum;
  step.values[place.x] = value, step.momenta[place.x] = momentum;
  if (place.y >= 0) step.filters[place.y] = step.filters[place.z] = pack(value, 0.0f);
}
