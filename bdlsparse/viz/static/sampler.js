// A sparse MLP with two classes, and the package's SGHMC step for it. Nothing here touches the page.
//
// A layer lists its active weights: weight k leads from unit from[k] to unit to[k]. Its `values` are those
// weights, and then its biases. A batch holds one row of cases for each unit.

function randomSource(seed) {
  let state = seed;
  function uniform() {
    state = (state + 0x9e3779b9) | 0; // a counter, scrambled by MurmurHash3's finalizer
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return (((bits ^ (bits >>> 16)) >>> 0) + 0.5) / 2 ** 32;
  }
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  return { uniform, normal };
}

// `places` index the outputs × inputs matrix, row by row, as in PyTorch.
function layerOf(inputs, outputs, places, values) {
  const from = Uint8Array.from(places, (place) => place % inputs);
  const to = Uint8Array.from(places, (place) => Math.floor(place / inputs));
  return { inputs, outputs, places, from, to, values: Float64Array.from(values), momenta: new Float64Array(values.length) };
}

function randomNetwork(sizes, kept, random) {
  return kept.map((count, depth) => {
    const [inputs, outputs] = sizes.slice(depth);
    const lots = Array.from({ length: inputs * outputs }, random.uniform);
    const places = [...lots.keys()].sort((a, b) => lots[a] - lots[b]).slice(0, count);
    const deviation = Math.sqrt(2 / Math.max(1, count / outputs)); // Kaiming's, for the weights that are left
    const weights = places.map(() => deviation * random.normal());
    return layerOf(inputs, outputs, places, [...weights, ...Array(outputs).fill(0.1)]);
  });
}

const weightCount = (network) => network.reduce((sum, layer) => sum + layer.places.length, 0);

// Keep the `count` largest weights of the whole network.
function pruned(network, count) {
  const sizes = network.flatMap(({ places, values }) => places.map((_, k) => Math.abs(values[k])));
  const smallest = sizes.sort((a, b) => b - a)[count - 1];
  return network.map(({ inputs, outputs, places, values }) => {
    const stays = (_, k) => k >= places.length || Math.abs(values[k]) >= smallest;
    return layerOf(inputs, outputs, places.filter(stays), values.filter(stays));
  });
}

function batchOf(points) {
  const batch = new Float64Array(2 * points.length);
  points.forEach((point, n) => {
    batch[n] = point[0];
    batch[points.length + n] = point[1];
  });
  return batch;
}

// Every layer's input, and last the logits.
function forward(network, batch) {
  const cases = batch.length / network[0].inputs;
  const activations = [batch];
  for (const { outputs, from, to, values } of network) {
    const input = activations.at(-1);
    const output = new Float64Array(outputs * cases);
    for (let unit = 0; unit < outputs; unit++) output.fill(values[from.length + unit], unit * cases, (unit + 1) * cases);
    for (let k = 0; k < from.length; k++) {
      const weight = values[k], source = from[k] * cases, target = to[k] * cases;
      for (let n = 0; n < cases; n++) output[target + n] += weight * input[source + n];
    }
    if (activations.length < network.length) for (let i = 0; i < output.length; i++) output[i] = Math.max(0, output[i]);
    activations.push(output);
  }
  return activations;
}

// Of class 1.
function probabilities(logits) {
  const cases = logits.length / 2;
  return logits.slice(cases).map((logit, n) => 1 / (1 + Math.exp(logits[n] - logit)));
}

// Of the mean NLL of `points`, which are [x, y, class].
function gradients(network, points) {
  const cases = points.length;
  const activations = forward(network, batchOf(points));
  let delta = new Float64Array(2 * cases);
  probabilities(activations.pop()).forEach((p, n) => {
    delta[n] = (points[n][2] - p) / cases;
    delta[cases + n] = -delta[n];
  });
  const slopes = [];
  for (const { outputs, from, to, values } of network.toReversed()) {
    const input = activations.pop();
    const slope = new Float64Array(values.length);
    const earlier = new Float64Array(input.length);
    for (let k = 0; k < from.length; k++) {
      const weight = values[k], source = from[k] * cases, target = to[k] * cases;
      let sum = 0;
      for (let n = 0; n < cases; n++) {
        sum += delta[target + n] * input[source + n];
        earlier[source + n] += delta[target + n] * weight;
      }
      slope[k] = sum;
    }
    for (let unit = 0; unit < outputs; unit++) {
      for (let n = 0; n < cases; n++) slope[from.length + unit] += delta[unit * cases + n];
    }
    for (let i = 0; i < input.length; i++) if (input[i] <= 0) earlier[i] = 0;
    slopes.unshift(slope);
    delta = earlier;
  }
  return slopes;
}

// r ← (1 − η) r − ℓ (∇ mean loss + λ θ / N) + ε √(2 η ℓ T / N),  θ ← θ + r
function sghmcStep(network, points, { lr, friction, prior_precision, temperature, num_data }, normal) {
  const noise = Math.sqrt((2 * friction * lr * temperature) / num_data);
  gradients(network, points).forEach((slope, depth) => {
    const { values, momenta } = network[depth];
    for (let k = 0; k < values.length; k++) {
      const force = slope[k] + (prior_precision * values[k]) / num_data;
      momenta[k] = (1 - friction) * momenta[k] - lr * force + (noise && noise * normal());
      values[k] += momenta[k];
    }
  });
}

const SCHEDULE = { batch: 16, sgd: 200, round: 30, thin: 100, samples: 5, lr: 0.02, friction: 0.1 };

// SGD, then any rounds of pruning, then SGHMC for ever. Each `next()` is one step, or gives a sample.
function* chainSteps(chain, train, { weights, prior_precision, temperature }, random) {
  const anyPoint = () => train[Math.floor(random.uniform() * train.length)];
  function* steps(count, T) {
    const settings = { ...SCHEDULE, prior_precision, temperature: T, num_data: train.length };
    for (let done = 0; done < count; done++) {
      yield sghmcStep(chain.network, Array.from({ length: SCHEDULE.batch }, anyPoint), settings, random.normal);
    }
  }
  yield* steps(SCHEDULE.sgd, 0);
  while (weightCount(chain.network) > weights) {
    chain.network = pruned(chain.network, Math.max(weights, Math.floor(0.8 * weightCount(chain.network))));
    yield* steps(SCHEDULE.round, 0);
  }
  for (;;) {
    yield* steps(SCHEDULE.thin, temperature);
    yield chain.network;
  }
}
