// The page that shows /openapi.json, with a form to try each request.

import {$, failure, html} from "./elements.js";
import {ask, parsed, send, takeTokenFromLink} from "./server.js";

takeTokenFromLink();
const {paths, components} = await ask("openapi.json");
const {example} = await ask("model").catch(() => ({}));  // It needs the token, which may come later.

const resolved = schema => schema?.$ref ? components.schemas[schema.$ref.split("/").pop()] : schema;
const schemaOf = message => resolved(message?.content?.["application/json"]?.schema);
const prose = (text = "") => text.split("`").map((part, at) => at % 2 ? html("code", {}, part) : part);

function typeOf(schema) {
  const {anyOf, type = "any", items, minimum, maximum} = resolved(schema);
  if (anyOf) return anyOf.filter(({type}) => type !== "null").map(typeOf).join(" or ");
  const range = minimum === undefined ? "" : ` from ${minimum}${maximum === undefined ? "" : ` to ${maximum}`}`;
  return items ? `list of ${typeOf(items)}s` : type + range;
}

// An object's fields, with those of the objects within it.
function fields({properties = {}, required = []} = {}) {
  return html("ul", {}, Object.entries(properties).map(([name, field]) => {
    const usual = required.includes(name) ? "" : typeof (field.default ?? null) === "object" ? ", optional" : `, by default ${field.default}`;
    const inner = resolved(field.items ?? field);
    return html("li", {}, html("code", {}, name), `: ${typeOf(field)}${usual}`,
      field.description ? [". ", ...prose(field.description)] : [], inner !== field && inner.properties ? fields(inner) : []);
  }));
}

// Those that share a body are listed together, above its fields.
function responses(byStatus) {
  const groups = Map.groupBy(Object.entries(byStatus), ([, response]) => schemaOf(response));
  return html("details", {}, html("summary", {}, "Responses"), [...groups].flatMap(([schema, own]) => [
    ...own.map(([status, {description}]) => html("p", {}, html("b", {}, status), " ", prose(description))),
    fields(schema),
  ]));
}

function trial(path, schema) {
  const body = schema && html("textarea", {class: "code", rows: 3, spellcheck: false, "aria-label": `The body for ${path}`});
  if (body) body.value = JSON.stringify(Object.fromEntries(schema.required.map(name =>
    [name, name === "inputs" && example ? example.split("\n") : schema.properties[name].examples[0]])));
  const shown = html("div", {"aria-live": "polite"});
  const form = html("form", {}, body ?? [], html("div", {class: "row"}, html("button", {}, "Send")), shown);
  form.oninput = () => shown.replaceChildren();
  form.onsubmit = async event => {
    event.preventDefault();
    shown.replaceChildren();
    try {
      const {status, text} = await send(`.${path}`, body?.value);
      shown.replaceChildren(html("pre", {}, `${status}\n${JSON.stringify(parsed(text), null, 2) ?? text}`));
    } catch (error) {
      shown.replaceChildren(failure(error));
    }
  };
  return form;
}

$("#lock").hidden = !components.securitySchemes;
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    const body = schemaOf(operation.requestBody);
    $("main").append(html("section", {"data-path": path},
      html("h2", {}, `${method.toUpperCase()} ${path}`), html("p", {}, prose(operation.description)),
      fields(body), responses(operation.responses), trial(path, body)));
  }
}
