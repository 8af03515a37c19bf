// The frame of every explorer: controls bound to the model, a figure, and a line for the hovered value.
// Python joins this file, charts.js and one explorer into a single module.

const ARROWS = { ArrowRight: [1, 0], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowUp: [0, -1] };
const HINT = "Point at a mark, or tab to a plot and use the arrow keys, to read its value.";
const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "circle", "text"]);

// Children are appended as nodes or text and never parsed, so labels from a reader's data stay text.
function element(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

const distinct = (values) => [...new Set(values)];
const ascending = (values) => distinct(values).sort((a, b) => a - b);
const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

const orFirst = (wanted, possible) => (possible.includes(wanted) ? wanted : (possible[0] ?? wanted));

// A control is a node, a way to show a value, and a way to read one. Its `brings(value, state)`, if it has
// one, gives the other traits that must change with it, and its `allows(option, state)` what can be chosen.
function select(label, options, text = String) {
  const input = element("select", { autocomplete: "off" }, options.map((option) => element("option", {}, text(option))));
  return {
    node: element("label", {}, element("span", { class: "name" }, label), input),
    show(value, allowed) {
      options.forEach((option, index) => (input.options[index].disabled = !allowed(option)));
      input.selectedIndex = options.indexOf(value);
    },
    read: () => options[input.selectedIndex],
    options,
  };
}

function slider(label, options, text = String) {
  const input = element("input", { type: "range", min: 0, autocomplete: "off" });
  const name = element("span", { class: "name" });
  return {
    node: element("label", {}, name, input),
    show(value, allowed, state) {
      input.max = options.findLastIndex(allowed);
      input.value = options.indexOf(value);
      input.setAttribute("aria-valuetext", text(value, state));
      name.textContent = `${label} ${text(value, state)}`;
    },
    read: () => options[input.valueAsNumber],
    options,
  };
}

function checkboxes(label, options, colourOf = () => undefined) {
  const inputs = options.map(() => element("input", { type: "checkbox", autocomplete: "off" }));
  const labels = options.map((option, index) => {
    inputs[index].style.accentColor = colourOf(option) ?? "";
    return element("label", {}, inputs[index], String(option));
  });
  return {
    node: element("fieldset", {}, element("legend", {}, label), labels),
    show: (chosen, allowed) =>
      inputs.forEach((input, index) => Object.assign(input, { checked: chosen.includes(options[index]), disabled: !allowed(options[index]) })),
    read: () => options.filter((_, index) => inputs[index].checked),
    options,
  };
}

const folded = (control) => ({ ...control, isFolded: true });

function limit(label) {
  const input = element("input", { type: "number", min: 0, step: "any", placeholder: "any", autocomplete: "off" });
  const read = () => (Number.isNaN(input.valueAsNumber) ? null : input.valueAsNumber);
  return {
    node: element("label", {}, element("span", { class: "name" }, label), input),
    show: (value) => read() === value || (input.value = value ?? ""), // leaves a half-typed "0." alone
    read,
  };
}

// `controls(data)` gives a control for each trait; `draw(data, state, width)` gives the figure's nodes.
function explorer(controls, draw) {
  return ({ model, el }) => {
    const panel = element("div", { class: "controls" });
    const figure = element("div", { class: "plots" });
    const readout = element("p", { class: "readout", "aria-live": "polite" });
    const frame = element("div", { class: "bdl-explorer" }, panel, figure, element("div", { class: "foot" }, readout));
    // JupyterLab takes keys as its own commands, unless the focused element itself has this attribute.
    frame.addEventListener("focusin", ({ target }) => target.setAttribute("data-lm-suppress-shortcuts", "true"));
    el.append(frame);
    const traits = Object.keys(model.get("defaults"));
    let bound = {};
    let drawnWidth = 0;

    const currentState = () => Object.fromEntries(traits.map((trait) => [trait, model.get(trait)]));

    function update() {
      const state = currentState();
      for (const trait of traits) bound[trait].show(state[trait], (option) => bound[trait].allows?.(option, state) ?? true, state);
      drawnWidth = figure.clientWidth;
      figure.replaceChildren(...draw(model.get("data"), state, drawnWidth || 640));
      hideValue();
    }

    function hideValue() {
      readout.textContent = HINT;
      readout.classList.remove("beside");
      readout.removeAttribute("style");
    }

    function showValue({ target }) {
      if (!target.dataset.value) return;
      hideValue();
      readout.textContent = target.dataset.value;
      readout.classList.add("beside");
      const [mark, outer, tip] = [target, frame, readout].map((node) => node.getBoundingClientRect());
      const fitsBelow = mark.bottom + tip.height + 12 < innerHeight;
      const centred = (mark.left + mark.right - tip.width) / 2 - outer.left;
      readout.style.top = `${(fitsBelow ? mark.bottom + 10 : mark.top - tip.height - 10) - outer.top}px`;
      readout.style.left = `${Math.max(0, Math.min(centred, outer.width - tip.width - 4))}px`;
    }

    function set(values) {
      for (const [trait, value] of Object.entries(values)) model.set(trait, value);
      model.save_changes();
    }

    function build() {
      bound = controls(model.get("data"));
      const reset = element("button", { type: "button" }, "Reset");
      reset.addEventListener("click", () => set(model.get("defaults")));
      for (const [trait, control] of Object.entries(bound)) {
        control.node.dataset.trait = trait;
        control.node.addEventListener("input", () =>
          set({ [trait]: control.read(), ...control.brings?.(control.read(), currentState()) }));
      }
      const offered = Object.values(bound).filter((control) => (control.options?.length ?? 2) > 1);
      const [first, rest] = [false, true].map((wanted) =>
        offered.filter((control) => Boolean(control.isFolded) === wanted).map((control) => control.node));
      const more = element("details", {}, element("summary", {}, "More controls"), element("div", { class: "controls" }, rest));
      panel.replaceChildren(...first, reset, ...(rest.length ? [more] : []));
      update();
    }

    const hideUnlessOnMark = ({ target }) => target.dataset?.value || hideValue();
    figure.addEventListener("pointerover", showValue);
    figure.addEventListener("focusin", showValue);
    figure.addEventListener("focusout", hideValue);
    figure.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && hideValue());
    document.addEventListener("pointerdown", hideUnlessOnMark);
    figure.addEventListener("keydown", moveBetweenMarks);
    for (const trait of traits) model.on(`change:${trait}`, update);
    model.on("change:data", build);
    build();
    const observer = new ResizeObserver(() => figure.clientWidth === drawnWidth || requestAnimationFrame(update));
    observer.observe(figure);
    return () => {
      observer.disconnect();
      document.removeEventListener("pointerdown", hideUnlessOnMark);
    };
  };
}

// A plot is one stop for the tab key, however many marks it has.
function moveBetweenMarks(event) {
  const plot = event.target.closest("svg");
  const marks = [...(plot?.querySelectorAll("[data-value]") ?? [])];
  if (!ARROWS[event.key] || !marks.length) return;
  event.preventDefault();
  event.stopPropagation(); // the book's theme turns the page on an arrow key
  const [right, down] = ARROWS[event.key];
  const index = marks.indexOf(event.target);
  if (index < 0) marks[0].focus();
  else if (plot.classList.contains("cells")) cellBeside(event.target, marks, right, down)?.focus();
  else marks.at((index + right + down) % marks.length).focus();
}

function cellBeside(cell, cells, right, down) {
  const offset = (other, axis) => other[axis].baseVal.value - cell[axis].baseVal.value;
  const ahead = (other) => right * offset(other, "x") + down * offset(other, "y");
  const inLine = cells.filter((other) => offset(other, right ? "y" : "x") === 0 && ahead(other) > 0);
  return inLine.sort((a, b) => ahead(a) - ahead(b))[0];
}

// In a built page there is no kernel, and this stands in for the widget's model.
function detachedModel(state) {
  const events = new EventTarget();
  return {
    get: (trait) => state[trait],
    set(trait, value) {
      state[trait] = value;
      events.dispatchEvent(new Event(`change:${trait}`));
    },
    on: (event, listener) => events.addEventListener(event, listener),
    save_changes() {},
  };
}
