// The two ways to show cells. Each has draw(tints, chosen, textOf), reveal(cell) and next(cell, key).
// Places are shares of the whole map, from its upper left corner.
const ARROWS = { ArrowRight: [1, 0], ArrowLeft: [-1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function mapOfCells(data, choose) {
  const map = document.getElementById("map"), hover = document.getElementById("hover");
  const { width, height, picture, centres } = data, shape = (width * data.stretch) / height;
  const image = Object.assign(document.createElement("canvas"), { width, height });
  const mostZoom = Math.max(4, Math.min(40, data.count ** 0.5 / 3));
  let zoom = 1, corner = [0, 0], chosen = -1, outline, textOf, drag;
  map.style.aspectRatio = shape;
  map.parentElement.style.maxWidth = `${Math.min(1, shape) * 36}rem`;

  const pixel = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? -1 : picture[y * width + x] - 1);
  const cellAt = ([x, y]) => pixel(Math.floor(x * width), Math.floor(y * height));
  const centre = (cell) => [centres[2 * cell], centres[2 * cell + 1]];
  function pointed(event) {
    const box = map.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  }
  const onMap = (inView) => inView.map((share, axis) => corner[axis] + share / zoom);

  // The edges of the pixels that pass the test, as x, y, x, y in turn.
  function edges(isInside) {
    const found = [];
    for (let y = 0; y <= height; y++) {
      for (let x = 0; x <= width; x++) {
        const here = isInside(pixel(x, y));
        if (here !== isInside(pixel(x - 1, y))) found.push([x, y, x, y + 1]);
        if (here !== isInside(pixel(x, y - 1))) found.push([x, y, x + 1, y]);
      }
    }
    return found.map(([a, b, c, d]) => [[a / width, b / height], [c / width, d / height]]);
  }
  const border = edges((cell) => cell >= 0);

  function paint() {
    corner = corner.map((share) => Math.max(0, Math.min(1 - 1 / zoom, share)));
    const across = map.clientWidth || 500, down = across / shape, fine = Math.max(2, devicePixelRatio);
    Object.assign(map, { width: across * fine, height: down * fine });
    const pen = map.getContext("2d");
    const place = ([x, y]) => [(x - corner[0]) * zoom * across, (y - corner[1]) * zoom * down];
    const isShown = ([x, y]) => x >= 0 && y >= 0 && x <= across && y <= down;
    function stroke(lines, strokeStyle, lineWidth) {
      Object.assign(pen, { strokeStyle, lineWidth, lineCap: "square" }).beginPath();
      for (const line of lines) line.forEach((point, at) => pen[at ? "lineTo" : "moveTo"](...place(point)));
      pen.stroke();
    }
    const taken = [];
    function label(text, [x, y], fillStyle) {
      const length = pen.measureText(text).width, left = x + length + 5 > across ? x - length - 5 : x + 5;
      const base = Math.max(12, y - 3);
      if (taken.some(([a, b, c]) => left < b + 14 && left + length > a - 14 && Math.abs(base - c) < 22)) return false;
      taken.push([left, left + length, base]);
      Object.assign(pen, { fillStyle, strokeStyle: "#fffc", lineWidth: 3, lineJoin: "round" });
      pen.strokeText(text, left, base);
      pen.fillText(text, left, base);
      return true;
    }
    pen.scale(fine, fine);
    Object.assign(pen, { imageSmoothingEnabled: false, font: "12px system-ui, sans-serif", fillStyle: "#fff" });
    pen.fillRect(0, 0, across, down);
    pen.drawImage(image, ...place([0, 0]), zoom * across, zoom * down);
    stroke(border, "#404040", 0.8);
    stroke(data.lines.map((line) => line.points), "#0004", 0.7);
    stroke(outline, "#d50032", 2.5);
    for (const line of data.lines) {
      const start = line.points.map(place).find(isShown);
      if (start) label(line.label, start, "#555");
    }
    let named = 0;
    for (const [name, ...share] of data.towns) {
      if (named === 9 || !isShown(place(share)) || !label(name, place(share), "#000")) continue;
      named++;
      Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 1 }).beginPath();
      pen.arc(...place(share), 2.5, 0, 7);
      pen.fill();
      pen.stroke();
    }
    const scale = document.getElementById("scale"), km = data.km_across / zoom;
    if (!scale) return;
    const power = 10 ** Math.floor(Math.log10(km / 4));
    const length = +(power * [5, 2, 1].find((step) => step * power <= km / 4)).toPrecision(1);
    scale.style.width = `${(100 * length) / km}%`;
    scale.textContent = `${length.toLocaleString("en")} km`;
  }

  // The point of the view stays where it is.
  function zoomBy(factor, inView) {
    const own = centre(chosen).map((share, axis) => (share - corner[axis]) * zoom);
    inView ??= own.every((share) => share >= 0 && share <= 1) ? own : [0.5, 0.5];
    const fixed = onMap(inView);
    zoom = Math.max(1, Math.min(mostZoom, zoom * factor));
    corner = fixed.map((share, axis) => share - inView[axis] / zoom);
    map.style.touchAction = zoom > 1 ? "none" : "";
    paint();
  }
  document.getElementById("zoom-in").onclick = () => zoomBy(2);
  document.getElementById("zoom-out").onclick = () => zoomBy(0.5);
  document.getElementById("zoom-all").onclick = () => zoomBy(0);
  document.getElementById("map-png").onclick = ({ target }) => void (target.href = map.toDataURL());
  map.ondblclick = (event) => zoomBy(2, pointed(event));
  map.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // or else the page could not be scrolled past it
    event.preventDefault();
    zoomBy(Math.exp(-event.deltaY / 200), pointed(event));
  }, { passive: false });
  map.addEventListener("keydown", (event) => {
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (factor && !event.ctrlKey && !event.metaKey) zoomBy(factor);
  });
  map.onpointerdown = (event) => (drag = { from: pointed(event), held: onMap(pointed(event)) });
  map.onclick = (event) => {
    if (!drag?.hasMoved && cellAt(onMap(pointed(event))) >= 0) choose(cellAt(onMap(pointed(event))));
    drag = null;
  };
  map.onpointerleave = () => (hover.hidden = true);
  map.onpointermove = (event) => {
    const at = pointed(event), cell = cellAt(onMap(at));
    if (drag && event.buttons && zoom > 1) {
      drag.hasMoved ||= Math.hypot(at[0] - drag.from[0], at[1] - drag.from[1]) > 0.01;
      corner = drag.held.map((share, axis) => share - at[axis] / zoom);
      paint();
    }
    hover.hidden = cell < 0 || event.buttons > 0;
    if (hover.hidden) return;
    hover.textContent = `${data.cells[cell]}: ${textOf(cell)}`;
    const [near, far] = at[0] < 0.5 ? ["left", "right"] : ["right", "left"];
    Object.assign(hover.style, { top: `${at[1] * map.clientHeight + 16}px`, [near]: `${100 * Math.min(at[0], 1 - at[0])}%`, [far]: "" });
  };
  addEventListener("resize", () => outline && paint());

  return {
    element: map,
    cellAt,
    draw(tints, cell, toText) {
      const colours = new ImageData(width, height), words = new Uint32Array(colours.data.buffer);
      const packed = new Uint32Array(Uint8Array.from(tints.flatMap((rgb) => [...rgb, 255])).buffer);
      for (let at = 0; at < words.length; at++) if (picture[at]) words[at] = packed[picture[at] - 1];
      image.getContext("2d").putImageData(colours, 0, 0);
      if (cell !== chosen) outline = edges((other) => other === cell);
      [chosen, textOf] = [cell, toText];
      paint();
    },
    reveal(cell) {
      const isOut = centre(cell).some((share, axis) => Math.abs((share - corner[axis]) * zoom - 0.5) > 0.45);
      if (isOut) corner = centre(cell).map((share) => share - 0.5 / zoom);
    },
    // The nearest cell that way, and as straight that way as can be.
    next(cell, key) {
      const [east, south] = ARROWS[key], [x, y] = centre(cell);
      let best = cell, least = Infinity;
      for (let other = 0; other < data.count; other++) {
        const dx = (centres[2 * other] - x) * shape, dy = centres[2 * other + 1] - y;
        const along = dx * east + dy * south, aside = Math.abs(dx * south - dy * east);
        if (along > aside / 2 && along + 2 * aside < least) [best, least] = [other, along + 2 * aside];
      }
      return best;
    },
  };
}

function listOfCells(data, choose) {
  const list = document.getElementById("list");
  const rows = data.cells.map((name, cell) => {
    const row = add(list, "div", { role: "option", id: `cell-${cell}` });
    add(row, "span", { class: "swatch" });
    add(row, "span", { class: "name" }, name);
    add(row, "span");
    row.onclick = () => choose(cell);
    return row;
  });
  return {
    element: list,
    draw(tints, chosen, textOf) {
      rows.forEach((row, cell) => {
        row.firstChild.style.background = `rgb(${tints[cell]})`;
        row.lastChild.textContent = textOf(cell);
        row.setAttribute("aria-selected", cell === chosen);
      });
      list.setAttribute("aria-activedescendant", rows[chosen].id);
    },
    reveal(cell) {
      const top = rows[cell].offsetTop;
      list.scrollTop = Math.max(Math.min(list.scrollTop, top), top + rows[cell].offsetHeight - list.clientHeight);
    },
    next: (cell, key) => Math.max(0, Math.min(rows.length - 1, cell + ARROWS[key][0] + ARROWS[key][1])),
  };
}
