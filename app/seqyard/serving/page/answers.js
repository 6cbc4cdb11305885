// Showing one output of /predict or /generate.

import {html, warnings} from "./elements.js";

const percent = share => share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
const answer = (...parts) => html("p", {class: "answer", dir: "auto"}, ...parts);

// The style sheet draws `share`, from 0 to 1.
function shaded(element, share) {
  element.style.setProperty("--share", share);
  return element;
}

// `text`, with each of `parts` replaced by its `mark`. Offsets count code points, as a string's own do not.
function marked(text, parts, mark) {
  const letters = Array.from(text), pieces = [];
  let at = 0;
  for (const part of parts.toSorted((one, other) => one.start_char - other.start_char)) {
    if (part.start_char < at) continue;  // A word may matter for several labels.
    pieces.push(letters.slice(at, part.start_char).join(""), mark(part));
    at = part.end_char;
  }
  return [...pieces, letters.slice(at).join("")];
}

function tag({text, label, probability}) {
  return html("mark", {}, text, html("small", {}, probability == null ? label : `${label} ${percent(probability)}`));
}

// Tags that mark no spans, such as parts of speech, come one for each word.
function tagged({input, answer: tags, spans}) {
  if (spans.length) return answer(marked(input, spans, tag));
  const labels = tags.split(" "), words = input.split(/[\p{White_Space}\x1c-\x1f]+/u).filter(Boolean);
  return answer(words.flatMap((text, at) => [labels[at] === "O" ? text : tag({text, label: labels[at]}), " "]));
}

function question({input, explanation = []}) {
  const largest = Math.max(...explanation.map(({weight}) => Math.abs(weight)));
  const mark = ({text, weight}) =>
    shaded(html("mark", {title: `weight ${weight.toPrecision(2)}`}, text), Math.abs(weight) / largest);
  const [placed, others] = [true, false].map(has => explanation.filter(part => "start_char" in part === has));
  return [
    html("p", {class: "input", dir: "auto"}, marked(input, placed, mark)),
    ...others.length ? [html("p", {class: "input"}, "What mattered: ", others.flatMap(part => [mark(part), " "]))] : [],
  ];
}

function verdict({answer: text, abstained, best_guess, probability}) {
  if (!abstained) return answer(text || html("small", {}, "An empty answer"));
  return answer("No answer ", html("small", {}, `The best guess, ${best_guess}, has only ${percent(probability)}.`));
}

// Each shows the figure that it is ranked by. A search's score is a log-probability, evened out for length.
function alternatives({nbest = [], abstained}) {
  const rows = nbest.filter(one => (one.probability ?? one.score) != null && !abstained).map(one => {
    const figure = one.probability == null ? `score ${one.score.toFixed(3)}` : percent(one.probability);
    const row = html("li", {}, html("span", {dir: "auto"}, one.answer), html("small", {}, figure));
    return shaded(row, one.probability ?? Math.exp(one.score));
  });
  return rows.length ? [html("ol", {}, rows)] : [];
}

export function answered(output) {
  return html("section", {},
    output.spans ? tagged(output) : [...question(output), verdict(output)],
    warnings(output),
    alternatives(output),
    output.unknown ? html("small", {}, `Tokens that the model does not know: ${output.unknown}`) : []);
}

export const continued = output => html("section", {}, answer(output.answer));
