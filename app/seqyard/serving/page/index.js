// The page on which to try the model.

import {answered, continued} from "./answers.js";
import {$, failure, html, warnings} from "./elements.js";
import {textOf} from "./files.js";
import {forecasts} from "./forecasts.js";
import {ask, takeTokenFromLink} from "./server.js";

const text = $("#text");
let model = {};  // What /model gave last. The server may switch to another version at any time.
let latest = new AbortController();

// Shows the elements that `work` gives, or its error, unless something newer has begun by then.
async function show(work) {
  latest.abort();
  const {signal} = latest = new AbortController();
  $("#result").replaceChildren();
  const slow = setTimeout(() => signal.aborted || $("#result").append(html("p", {class: "faint"}, "Waiting for the server…")), 1000);
  const elements = await work(signal).catch(error => [failure(error)]);
  clearTimeout(slow);
  if (!signal.aborted) $("#result").replaceChildren(...elements);
}

async function describe() {
  model = await ask("model");
  document.title = $("h1").textContent = model.name;
  $("#about").textContent = `${model.summary} Task ${model.task}, step ${model.step}${model.version ? `, version ${model.version}` : ""}.`;
  $("#expects").textContent = model.expects;
  $("#lock").hidden = true;
  $("#example").hidden = !model.example;
  $("#explaining").hidden = !model.explains;
  $("#abstaining").hidden = !model.can_abstain;
  $("#least").placeholder = model.min_probability ?? 0;
  text.placeholder = model.example.split("\n").slice(0, 3).join("\n");
  text.rows = model.reads === "table" ? 8 : 4;
  text.classList.toggle("code", model.reads === "table");
  return [];
}

async function answers(signal) {
  await describe();
  if (model.generates) return (await ask("generate", {inputs: [text.value]}, signal)).outputs.map(continued);
  if (!text.value.trim()) return [];
  const inputs = text.value.replace(/\n+$/, "").split("\n");  // With its blank lines, so that an error counts right
  if (model.forecasts) {
    const found = await ask("forecast", {inputs}, signal);
    return [...warnings(found), ...forecasts(found.outputs, $("#result").clientWidth)];
  }
  const found = await ask("predict", {
    inputs,
    nbest: model.nbest,
    explain: model.explains && $("#explain").checked,
    min_probability: model.can_abstain && $("#least").value ? $("#least").valueAsNumber : null,
  }, signal);
  return [...warnings(found), ...found.outputs.filter(({input}) => input.trim()).map(answered)];
}

function submit(event) {
  event?.preventDefault();
  show(answers);
}

$("#question").onsubmit = $("#explain").onchange = submit;
$("#lock").onsubmit = event => {
  event.preventDefault();
  show(text.value ? answers : describe);
};
$("#example").onclick = () => {
  text.value = model.example;
  submit();
};
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = () => show(async signal => {
  const [file] = $("#file").files;
  $("#file").value = "";  // So that it can be chosen again after an edit
  await describe();
  text.value = await textOf(file, model.most_bytes);
  return answers(signal);
});

// An answer belongs to the text that it was given for. Ending a line asks again.
text.oninput = $("#least").oninput = ({inputType}) => {
  const endsLine = inputType === "insertLineBreak" && model.reads === "lines" && !model.generates;
  show(endsLine ? answers : async () => []);
};
text.onkeydown = event => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit(event);
  // Where a line needs a tab, the key types one. Otherwise it moves on as usual.
  const line = text.value.slice(0, text.selectionStart).split("\n").at(-1);
  if (event.key === "Tab" && !event.shiftKey && model.example?.includes("\t") && line && !line.includes("\t")) {
    event.preventDefault();
    text.setRangeText("\t", text.selectionStart, text.selectionEnd, "end");
    show(async () => []);
  }
};

function start() {
  takeTokenFromLink();
  show(describe);
}
window.onhashchange = start;
start();
