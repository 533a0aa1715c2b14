// The interactive map. All text is set as text, never as markup.
(async () => {
  const data = JSON.parse(document.getElementById("explorer-data").textContent);
  const [map, layerChoice, slider, periodName, legend, cellName, charts] = [
    "map", "layer", "period", "period-name", "legend", "cell-name", "charts",
  ].map((id) => document.getElementById(id));
  const count = data.cells.length;
  const ORANGE = "#D55E00", BLUE = "#0072B2";

  async function unpacked(text) {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Uint16Array(await new Response(stream).arrayBuffer());
  }
  const picture = await unpacked(data.picture);
  for (const layer of data.layers) layer.halves = await unpacked(layer.values);

  function valueOf(layer, period, cell) {
    const half = layer.halves[(layer.rows > 1 ? period : 0) * count + cell];
    const exponent = (half >> 10) & 31, fraction = half & 1023;
    if (exponent === 31) return NaN;
    const size = exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
    return layer.offset + layer.scale * (half >> 15 ? -size : size);
  }
  const shown = (value) => (Number.isFinite(value) ? String(+value.toPrecision(3)) : "missing");
  const seriesOf = (layer, cell) => data.periods.map((_, period) => valueOf(layer, period, cell));

  function add(parent, tag, attributes = {}, text = "") {
    const isDrawn = tag === "svg" || parent instanceof SVGElement;
    const child = isDrawn
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
    child.textContent = text;
    return parent.appendChild(child);
  }

  let chosen = -1;
  const zoom = Math.max(1, Math.floor(600 / Math.max(data.width, data.height)));
  const [width, height] = [data.width * zoom, data.height * zoom];
  const cellAt = (x, y) =>
    x < 0 || y < 0 || x >= width || y >= height
      ? -1
      : picture[Math.floor(y / zoom) * data.width + Math.floor(x / zoom)] - 1;
  Object.assign(map, { width, height });
  map.style.aspectRatio = `${width * data.stretch} / ${height}`;
  map.parentElement.style.maxWidth = `${Math.min(1, (width * data.stretch) / height) * 34}rem`;

  function drawMap() {
    const layer = data.layers[layerChoice.value], period = +slider.value;
    const colours = data.colours[layer.colours], [low, high] = layer.limits;
    const missing = data.missing.match(/\w\w/g).map((pair) => parseInt(pair, 16));
    const tints = data.cells.map((_, cell) => {
      const share = (valueOf(layer, period, cell) - low) / (high - low);
      const step = Math.round(Math.max(0, Math.min(1, share)) * (colours.length - 1));
      return Number.isNaN(share) ? missing : colours[step];
    });
    const image = new ImageData(width, height);
    for (let y = 0; y < height; y++) {
      for (let x = 0; x < width; x++) {
        const cell = cellAt(x, y);
        if (cell < 0) continue;
        const reach = cell === chosen ? 3 : 1;
        const around = [[-reach, 0], [reach, 0], [0, -reach], [0, reach]];
        const isEdge = around.some(([across, down]) => {
          const other = cellAt(x + across, y + down);
          return cell === chosen ? other !== cell : other < 0;
        });
        const edge = cell === chosen ? [213, 0, 50] : [64, 64, 64];
        image.data.set([...(isEdge ? edge : tints[cell]), 255], 4 * (y * width + x));
      }
    }
    map.getContext("2d").putImageData(image, 0, 0);
    slider.disabled = layer.rows === 1;
    periodName.textContent = layer.rows > 1 ? data.periods[period] : "all periods";
    legend.replaceChildren();
    add(legend, "span", {}, shown(low));
    add(legend, "span", { class: "ramp" }).style.background =
      `linear-gradient(to right, ${colours.map((rgb) => `rgb(${rgb})`)})`;
    add(legend, "span", {}, shown(high));
    add(legend, "span", { class: "swatch" }).style.background = data.missing;
    add(legend, "span", {}, layer.colours === data.layers[0].colours ? "missing" : "not counted");
  }

  function chart(title, xs, ys, ends) {
    add(charts, "p", { class: "small" }, title);
    const svg = add(charts, "svg", { viewBox: "0 0 320 120", role: "img", "aria-label": title });
    const [across, up] = [xs, ys].map((values) => {
      const known = values.filter(Number.isFinite);
      return known.length ? [Math.min(...known), Math.max(...known)] : [NaN, NaN];
    });
    const place = (value, [low, high]) => (high > low ? (value - low) / (high - low) : 0.5);
    const x = (value) => 52 + 258 * place(value, across), y = (value) => 98 - 90 * place(value, up);
    add(svg, "path", { d: "M46 4V104H316", fill: "none", stroke: "#999" });
    up.forEach((value, end) =>
      add(svg, "text", { x: 43, y: end ? 12 : 101, "text-anchor": "end" }, shown(value)));
    (ends ?? across.map(shown)).forEach((text, end) =>
      add(svg, "text", { x: end ? 316 : 46, y: 117, "text-anchor": end ? "end" : "start" }, text));
    const points = xs.map((value, at) => [value, ys[at]]).filter((pair) => pair.every(Number.isFinite));
    for (const [a, b] of points) add(svg, "circle", { cx: x(a), cy: y(b), r: 2, fill: "#333" });
    const line = (pairs, look) =>
      add(svg, "polyline", { points: pairs.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), fill: "none", ...look });
    return { points, across, line };
  }

  function drawCell() {
    if (chosen < 0) return;
    const layer = data.layers[layerChoice.value];
    const value = shown(valueOf(layer, +slider.value, chosen));
    cellName.textContent = `${data.cells[chosen]}; ${layer.label}: ${value}`;
    charts.replaceChildren();
    const at = +layerChoice.value;
    const fit =
      data.fits.find((one) => [one.layer, one.layer + 1].includes(at)) ??
      data.fits.find((one) => [one.treatment, one.outcome].includes(at)) ?? data.fits[0];
    for (const index of new Set([at, ...(fit ? [fit.treatment, fit.outcome] : [])])) {
      const one = data.layers[index];
      if (one.rows === 1) continue;
      const ends = [data.periods[0], data.periods.at(-1)];
      const { points, line } = chart(one.label, [...data.periods.keys()], seriesOf(one, chosen), ends);
      line(points, { stroke: "#999" });
    }
    if (!fit) return;
    const [doses, outcomes] = [fit.treatment, fit.outcome].map((n) => seriesOf(data.layers[n], chosen));
    const slopes = [0, 1].map((rung) => valueOf(data.layers[fit.layer + rung], 0, chosen));
    const [guarded, lscm] = slopes.map((slope) => (Number.isNaN(slope) ? "not counted" : shown(slope)));
    const title = `${fit.name}: outcome against treatment. Slope: ${guarded} (guarded, orange), ${lscm} (lscm, dashed)`;
    const { points, across, line } = chart(title, doses.slice(0, doses.length - fit.lag), outcomes.slice(fit.lag));
    const [dose, outcome] = [0, 1].map((n) => points.reduce((sum, point) => sum + point[n], 0) / points.length);
    const looks = [{ stroke: ORANGE, "stroke-width": 2 }, { stroke: BLUE, "stroke-dasharray": "5 3" }];
    slopes.forEach((slope, rung) => {
      if (Number.isFinite(slope + dose)) line(across.map((end) => [end, outcome + slope * (end - dose)]), looks[rung]);
    });
  }

  function draw() {
    drawMap();
    drawCell();
  }
  data.layers.forEach((layer, index) => add(layerChoice, "option", { value: index }, layer.label));
  slider.max = data.periods.length - 1;
  layerChoice.onchange = layerChoice.oninput = slider.oninput = draw;
  map.onclick = (event) => {
    const box = map.getBoundingClientRect();
    const cell = cellAt(
      Math.floor(((event.clientX - box.left) / box.width) * width),
      Math.floor(((event.clientY - box.top) / box.height) * height),
    );
    if (cell >= 0) chosen = cell;
    draw();
  };
  map.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (step) chosen = (Math.max(chosen, 0) + step + count) % count;
    draw();
  };
  draw();
})();
