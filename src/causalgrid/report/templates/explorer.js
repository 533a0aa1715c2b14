// The interactive part: its data, its controls, and what is chosen.
(async () => {
  const data = JSON.parse(document.getElementById("explorer-data").textContent);
  const [fitChoice, layerChoice, slider, periodName, search, found, legend, cellName, charts] = [
    "fit", "layer", "period", "period-name", "search", "found", "legend", "cell-name", "charts",
  ].map((id) => document.getElementById(id));
  const MOST_FOUND = 8;

  function unpacked(text) {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
  }
  data.cells = await unpacked(data.cells).json();
  if (data.is_placed) {
    data.picture = new Uint16Array(await unpacked(data.picture).arrayBuffer());
    data.centres = new Float32Array(await unpacked(data.centres).arrayBuffer());
  }
  for (const layer of data.layers) layer.halves = new Uint16Array(await unpacked(layer.values).arrayBuffer());

  function valueOf(layer, period, cell) {
    const half = layer.halves[(layer.rows > 1 ? period : 0) * data.count + cell];
    const exponent = (half >> 10) & 31, fraction = half & 1023;
    if (exponent === 31) return NaN;
    const size = exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
    return layer.offset + layer.scale * (half >> 15 ? -size : size);
  }
  const seriesOf = (layer, cell) => data.periods.map((_, period) => valueOf(layer, period, cell));
  const blank = (layer) => (layer.is_effect ? "not counted" : "missing");
  function textOf(layer, cell) {
    const value = valueOf(layer, +slider.value, cell);
    if (Number.isNaN(value)) return blank(layer);
    return layer.labels[value] ?? (Number.isInteger(value) && Math.abs(value) <= 2048 ? String(value) : shown(value));
  }

  let chosen = data.first;
  const cells = (data.is_placed ? mapOfCells : listOfCells)(data, choose);
  const fitNow = () => data.fits[fitChoice.value];
  const layersOfTheCell = () =>
    [...new Set([+layerChoice.value, ...(fitNow()?.variables ?? [])])].map((n) => data.layers[n]).filter((one) => one.rows > 1);

  function drawLegend(layer) {
    const [low, high] = layer.limits, [least, greatest] = layer.extremes;
    legend.replaceChildren();
    add(legend, "span", { class: "title" }, `${layer.label}, ${periodName.textContent}`);
    add(legend, "span", {}, least < low ? `${shown(low)} or less (down to ${shown(least)})` : shown(low));
    add(legend, "span", { class: "ramp" }).style.background =
      `linear-gradient(to right, ${data.colours[layer.colours].map((rgb) => `rgb(${rgb})`)})`;
    add(legend, "span", {}, greatest > high ? `${shown(high)} or more (up to ${shown(greatest)})` : shown(high));
    if (!layer.has_gaps) return;
    const key = add(legend, "span");
    add(key, "span", { class: "swatch" }).style.background = data.missing;
    key.append(` ${blank(layer)}`);
  }

  function draw() {
    const layer = data.layers[layerChoice.value], period = +slider.value, fit = fitNow();
    const colours = data.colours[layer.colours], [low, high] = layer.limits;
    const missing = data.missing.match(/\w\w/g).map((pair) => parseInt(pair, 16));
    const tints = data.cells.map((_, cell) => {
      const share = (valueOf(layer, period, cell) - low) / (high - low);
      return Number.isNaN(share) ? missing : colours[Math.round(Math.max(0, Math.min(1, share)) * (colours.length - 1))];
    });
    cells.draw(tints, chosen, (cell) => textOf(layer, cell));
    slider.disabled = layer.rows === 1;
    periodName.textContent = layer.rows > 1 ? data.periods[period] : "all periods";
    slider.setAttribute("aria-valuetext", periodName.textContent);
    drawLegend(layer);
    cellName.textContent = `${data.cells[chosen]}; ${layer.label}: ${textOf(layer, chosen)}`;
    charts.replaceChildren();
    for (const one of layersOfTheCell()) seriesChart(charts, one.label, data.periods, seriesOf(one, chosen), period);
    const pair = fit?.variables.map((n) => data.layers[n]) ?? [];
    if (pair.length < 2 || pair.some((one) => one.rows === 1)) return;
    const slopes = fit.effects.map((n) => valueOf(data.layers[n], 0, chosen));
    fitChart(charts, fit, ...pair.map((one) => seriesOf(one, chosen)), slopes);
  }

  function choose(cell) {
    chosen = cell;
    cells.reveal(cell);
    draw();
  }

  // The variables, and the effects of the chosen analysis alone.
  function offerLayers() {
    const place = layerChoice.selectedIndex, fit = fitNow();
    layerChoice.replaceChildren();
    data.layers.forEach((layer, index) => {
      if (!layer.is_effect || fit?.effects.includes(index)) add(layerChoice, "option", { value: index }, layer.label);
    });
    if (place >= 0 && place < layerChoice.length) layerChoice.selectedIndex = place;
    else layerChoice.value = fit?.variables.at(-1) ?? 0;
  }

  // A town leads to the cell that holds it. Whole names and ids come before parts of them.
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
  const places = [
    ...(data.towns ?? []).map(([name, ...place]) => [name, cells.cellAt(place)]).filter(([, cell]) => cell >= 0),
    ...data.cells.map((name, cell) => [name, cell]),
  ].map(([name, cell]) => ({ name, cell, key: plain(name) }));
  function matches() {
    const wanted = plain(search.value);
    const rank = ({ key }) => ([wanted, `cell ${wanted}`].includes(key.split(" (")[0]) ? 0 : key.startsWith(wanted) ? 1 : 2);
    return places.filter(({ key }) => wanted && key.includes(wanted)).sort((a, b) => rank(a) - rank(b)).slice(0, MOST_FOUND);
  }
  search.oninput = () => {
    const some = matches();
    found.replaceChildren(search.value.trim() && !some.length ? "Nothing here has that name." : "");
    for (const { name, cell } of some) add(found, "button", {}, name).onclick = () => choose(cell);
  };
  search.onkeydown = ({ key }) => {
    if (key === "Enter" && matches().length) choose(matches()[0].cell);
  };

  cells.element.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS) || event.altKey) return;
    event.preventDefault();
    choose(cells.next(chosen, event.key));
  });
  for (const link of all("a[data-cell]")) {
    link.onclick = () => {
      fitChoice.value = data.fits.findIndex((fit) => fit.name === link.dataset.analysis);
      offerLayers();
      choose(+link.dataset.cell);
      setTimeout(() => cells.element.focus({ preventScroll: true }));
    };
  }
  document.getElementById("cell-csv").onclick = ({ target }) => {
    // A spreadsheet would run text that starts like a formula.
    const quoted = (text) => `"${text.replace(/^\s*[-=+@](?!\d+$)/, "'$&").replaceAll('"', '""')}"`;
    const layers = layersOfTheCell(), number = (value) => (Number.isNaN(value) ? "" : +value.toPrecision(4));
    const rows = data.periods.map((name, period) => [quoted(name), ...layers.map((one) => number(valueOf(one, period, chosen)))]);
    const text = [["period", ...layers.map((one) => quoted(`${one.label}, rounded`))], ...rows].join("\n");
    target.href = `data:text/csv;charset=utf-8,${encodeURIComponent(`${text}\n`)}`;
  };

  data.fits.forEach((fit, index) => add(fitChoice, "option", { value: index }, fit.name));
  slider.max = data.periods.length - 1;
  fitChoice.onchange = () => (offerLayers(), draw());
  layerChoice.onchange = slider.oninput = draw;
  offerLayers();
  choose(chosen);
})();
