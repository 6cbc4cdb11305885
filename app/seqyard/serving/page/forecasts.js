// Showing the outputs of /forecast. The server has read the table, so nothing here parses a cell.

import {html, svg, warnings} from "./elements.js";

const HEIGHT = 220, TOP = 10, BELOW = 26, RIGHT = 8;
const LETTER = 7.5;  // The most pixels that a digit of a label takes
const written = number => number === null ? "" : number.toLocaleString("en", {maximumSignificantDigits: 12});

// About five round numbers that span `values`.
function ticks(values) {
  const low = Math.min(...values), high = Math.max(...values);
  const rough = (high - low || Math.abs(high) || 1) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.floor(low / step), last = Math.max(Math.ceil(high / step), first + 1);
  return Array.from({length: last - first + 1}, (_, at) => (first + at) * step);
}

// The stretches of `points` that have a value under `key`, so that a line breaks at a gap.
function stretches(points, key) {
  const found = [[]];
  for (const point of points) point[key] === null ? found.push([]) : found.at(-1).push(point);
  return found.filter(stretch => stretch.length);
}

function plot({name, history, forecast}, width) {
  const points = [...history, ...forecast].map((point, at) => ({...point, at}));
  const past = points.slice(0, history.length), ahead = points.slice(history.length);
  const levels = ticks(points.flatMap(({value, median, low, high}) => [value, median, low, high]).filter(Number.isFinite));
  const left = 8 + LETTER * Math.max(...levels.map(level => written(level).length));
  const x = at => left + (width - left - RIGHT) * at / (points.length - 1);
  const y = value => TOP + (HEIGHT - TOP - BELOW) * (levels.at(-1) - value) / (levels.at(-1) - levels[0]);
  const corners = (stretch, key) => stretch.map(point => `${x(point.at)},${y(point[key])}`);
  const line = (kind, own, key) => stretches(own, key).map(stretch => svg("path",
    {class: stretch.length > 1 ? kind : `${kind} alone`, d: `M${corners(stretch, key).join(" ")}h0`}));
  const band = stretches(ahead, "low").map(stretch => svg("path", {
    class: stretch.length > 1 ? "interval" : "interval alone",
    d: `M${[...corners(stretch, "low"), ...corners(stretch, "high").reverse()].join(" ")}z`,
  }));

  // The times that have room for a label, counted back from the last
  const label = LETTER * Math.max(...points.map(({time}) => String(time).length));
  const stride = Math.ceil((1.5 * label + 10) / (x(1) - x(0)));
  const dated = points.filter(({at}) => (points.length - 1 - at) % stride === 0 && x(at) >= label / 2);
  return svg("svg", {class: "plot", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `The forecast of ${name}`},
    levels.flatMap(level => [
      svg("line", {x1: left, x2: width - RIGHT, y1: y(level), y2: y(level)}),
      svg("text", {class: "level", x: left - 6, y: y(level) + 4, "text-anchor": "end"}, written(level)),
    ]),
    dated.flatMap(({at, time}) => [
      svg("line", {x1: x(at), x2: x(at), y1: TOP, y2: HEIGHT - BELOW + 5}),
      svg("text", {class: "time", x: x(at), y: HEIGHT - 6, "text-anchor": at + 1 < points.length ? "middle" : "end"}, time),
    ]),
    band, line("history", past, "value"), line("median", ahead, "median"));
}

function legend() {
  const key = (kind, d, text) =>
    html("span", {}, svg("svg", {width: 20, height: 10}, svg("path", {class: kind, d})), text);
  return html("div", {class: "legend faint"},
    key("", "M1,5h18", "history"), key("median", "M1,5h18", "forecast"), key("interval", "M0,0h20v10h-20z", "80% interval"));
}

function table(outputs) {
  const row = (tag, cells) => html("tr", {}, cells.map(cell => html(tag, {}, cell)));
  const rows = outputs.flatMap(({name, forecast}) => forecast.filter(({median}) => median !== null)
    .map(({time, median, low, high}) => row("td", [name, time, ...[median, low, high].map(written)])));
  return html("details", {}, html("summary", {}, "The forecast as a table"),
    html("div", {class: "scrolls"}, html("table", {}, row("th", ["series", "time", "forecast", "10%", "90%"]), rows)));
}

export function forecasts(outputs, width) {
  const figure = output => html("figure", {},
    html("figcaption", {dir: "auto"}, output.name), warnings(output),
    output.forecast.some(({median}) => median !== null) ? [plot(output, width), legend()] : []);
  return [table(outputs), ...outputs.map(figure)];
}
