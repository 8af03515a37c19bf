// Small SVG charts: axes, lines, bars and pixel grids.

const MARGIN = { left: 50, right: 12, top: 24, bottom: 36 };
const GAP = 12; // between panels, as in explorer.css

const note = (...text) => element("p", { class: "note" }, ...text);
const described = (value) => ({ "data-value": value, "aria-label": value, role: "img", tabindex: -1 });
// Towards the text's colour, so that a translucent band shows on a dark page too.
const legible = (colour) => `color-mix(in srgb, ${colour} 70%, currentColor)`;
const swatch = (colour, text) =>
  element("span", { class: "key" }, element("span", { style: `color: ${colour}` }, "● "), text);

function panelWidth(width, most, narrowest) {
  const columns = Math.max(1, Math.min(most, Math.floor((width + GAP) / (narrowest + GAP))));
  return Math.floor((width - GAP * (columns - 1)) / columns) - 1;
}

function paddedRange(values, log = false) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  if (log) return [low / 1.4, high * 1.4];
  const padding = (high - low || Math.abs(high) || 1) * 0.06;
  return [low - padding, high + padding];
}

function ticksOf({ range: [low, high], log }, most) {
  const ticks = [];
  if (log) {
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
      ticks.push(...(Math.log10(high / low) * 3 > most ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
    }
  } else {
    const unit = 10 ** Math.floor(Math.log10((high - low) / most));
    const step = [1, 2, 5, 10].find((digit) => (high - low) / (digit * unit) <= most) * unit;
    for (let index = Math.ceil(low / step); index * step <= high + 1e-9; index++) ticks.push(index * step);
  }
  return ticks.map((tick) => Number(tick.toPrecision(6))).filter((tick) => tick >= low && tick <= high);
}

function scaleOf({ range, log }, from, to) {
  const warp = log ? Math.log : Number;
  const [low, high] = range.map(warp);
  return (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
}

function canvas(title, width, height) {
  const heading = element("text", { class: "title", x: width / 2, y: 13, "text-anchor": "middle" }, title);
  return element("svg", { width, height, tabindex: 0, role: "group", "aria-label": title }, heading);
}

// An axis is { label, range, log } or, for y, { range, names } with one name for each whole number.
function chart(title, width, height, xAxis, yAxis) {
  const [left, right] = [yAxis.names ? 72 : MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const [x, y] = [scaleOf(xAxis, left, right), scaleOf(yAxis, bottom, top)];
  const svg = canvas(title, width, height);
  const add = (tag, attributes, ...children) => svg.appendChild(element(tag, attributes, ...children));
  for (const tick of ticksOf(xAxis, Math.max(3, (right - left) / 50))) {
    add("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom });
    add("text", { x: x(tick), y: bottom + 14, "text-anchor": "middle" }, String(tick));
  }
  for (const tick of yAxis.names?.keys() ?? ticksOf(yAxis, 6)) {
    if (!yAxis.names) add("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) });
    add("text", { x: left - 5, y: y(tick) + 4, "text-anchor": "end" }, String(yAxis.names?.[tick] ?? tick));
  }
  add("text", { x: (left + right) / 2, y: height - 5, "text-anchor": "middle" }, xAxis.label);
  add("text", { transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, yAxis.label ?? "");
  return {
    svg,
    line(points, stroke, extra = {}) {
      const d = points.map(([a, b], index) => `${index ? "L" : "M"}${x(a)} ${y(b)}`).join("");
      add("path", { d, stroke, fill: "none", "stroke-width": 1.5, "pointer-events": "none", ...extra });
    },
    dot: (a, b, fill, value, extra = {}) => add("circle", { cx: x(a), cy: y(b), r: 3, fill, ...(value ? described(value) : {}), ...extra }),
    box([x0, x1], [y0, y1], fill, value, extra = {}) {
      const size = { width: Math.abs(x(x1) - x(x0)), height: Math.abs(y(y1) - y(y0)) };
      const corner = { x: Math.min(x(x0), x(x1)), y: Math.min(y(y0), y(y1)) };
      add("rect", { ...corner, ...size, fill, ...(value ? described(value) : {}), ...extra });
    },
  };
}

// A square image, black for 0 and white for `brightest`.
function pixelGrid(title, width, values, brightest, describe) {
  const side = Math.sqrt(values.length);
  const cell = Math.min(7, Math.floor(width / side));
  const svg = canvas(title, width, side * cell + MARGIN.top);
  svg.classList.add("cells");
  values.forEach((value, index) => {
    const [row, column] = [Math.floor(index / side), index % side];
    const corner = { x: Math.floor((width - side * cell) / 2) + column * cell, y: MARGIN.top + row * cell };
    const fill = `hsl(0 0% ${(100 * value) / brightest}%)`;
    const label = describe ? described(describe(value, row, column)) : {};
    svg.append(element("rect", { ...corner, width: cell, height: cell, fill, "shape-rendering": "crispEdges", ...label }));
  });
  return svg;
}
