// The small charts of one cell.
const ORANGE = "#D55E00", BLUE = "#0072B2";
const shown = (value) => (Number.isFinite(value) ? String(+value.toPrecision(3)) : "missing");

// `ends` label the horizontal axis, in place of its least and greatest values.
function chart(parent, title, xs, ys, ends) {
  const points = xs.map((value, at) => [value, ys[at]]).filter((pair) => pair.every(Number.isFinite));
  add(parent, "p", { class: "small" }, points.length ? title : `${title}: no values`);
  if (!points.length) return null;
  const svg = add(parent, "svg", { viewBox: "0 0 320 120", role: "img", "aria-label": title });
  const [across, up] = [xs, ys].map((values) => {
    const known = values.filter(Number.isFinite);
    return [Math.min(...known), Math.max(...known)];
  });
  const place = (value, [low, high]) => (high > low ? (value - low) / (high - low) : 0.5);
  const x = (value) => 58 + 252 * place(value, across), y = (value) => 98 - 90 * place(value, up);
  add(svg, "path", { d: "M52 4V104H316", fill: "none", stroke: "#999" });
  for (const value of new Set(up)) add(svg, "text", { x: 49, y: y(value) + 4, "text-anchor": "end" }, shown(value));
  (ends ?? across.map(shown)).forEach((text, end) =>
    add(svg, "text", { x: end ? 316 : 52, y: 117, "text-anchor": end ? "end" : "start" }, text));
  for (const [a, b] of points) add(svg, "circle", { cx: x(a), cy: y(b), r: 2, fill: "#333" });
  const line = (pairs, look) =>
    add(svg, "polyline", { points: pairs.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), fill: "none", ...look });
  const mark = (at) => add(svg, "line", { class: "now", x1: x(at), x2: x(at), y1: 2, y2: 104, stroke: "#d50032" });
  return { points, across, line, mark };
}

function seriesChart(parent, label, periods, values, period) {
  const drawn = chart(parent, label, [...periods.keys()], values, [periods[0], periods.at(-1)]);
  drawn?.line(drawn.points, { stroke: "#999" });
  drawn?.mark(period);
}

// `slopes` are the guarded one and that of lscm. One in log points is no line on these axes.
function fitChart(parent, fit, doses, outcomes, slopes) {
  const [guarded, lscm] = slopes.map((slope, rung) =>
    Number.isNaN(slope) ? "not counted" : shown(slope) + (fit.in_logs[rung] ? " log points" : ""));
  const [first, second] = ["orange", "dashed"].map((look, rung) => (Number.isNaN(slopes[rung]) || fit.in_logs[rung] ? "" : `, ${look}`));
  const told = slopes.length ? ` Slope: ${guarded} (guarded${first}), ${lscm} (lscm${second})` : "";
  const title = `${fit.name}: outcome against treatment.${told}`;
  if (new Set(doses.filter(Number.isFinite)).size < 2) {
    return void add(parent, "p", { class: "small" }, `${fit.name}: the treatment does not vary in this cell.`);
  }
  const drawn = chart(parent, title, doses.slice(0, doses.length - fit.lag), outcomes.slice(fit.lag));
  if (!drawn) return;
  const [dose, outcome] = [0, 1].map((n) => drawn.points.reduce((sum, point) => sum + point[n], 0) / drawn.points.length);
  const looks = [{ stroke: ORANGE, "stroke-width": 2 }, { stroke: BLUE, "stroke-dasharray": "5 3" }];
  slopes.forEach((slope, rung) => {
    if (Number.isFinite(slope) && !fit.in_logs[rung]) drawn.line(drawn.across.map((end) => [end, outcome + slope * (end - dose)]), looks[rung]);
  });
}
