// Asking the server, with the token of the field #token.

import {$} from "./elements.js";

// The link that the server prints has the token after its #, which a browser sends to nobody.
export function takeTokenFromLink() {
  const linked = /^#token=(.+)/.exec(location.hash);
  if (linked) sessionStorage.token = decodeURIComponent(linked[1]);
  $("#token").value = sessionStorage.token ?? "";
  history.replaceState(null, "", location.pathname);
}

// The response's status and text. With a `body`, it is a POST.
export async function send(path, body, signal) {
  const token = sessionStorage.token = $("#token").value.trim();
  const asBytes = String.fromCharCode(...new TextEncoder().encode(token));  // A header holds nothing else.
  const headers = {"Content-Type": "application/json", ...token && {Authorization: `Bearer ${asBytes}`}};
  try {
    const response = await fetch(path, {method: body === undefined ? "GET" : "POST", headers, body, signal});
    return {status: response.status, text: await response.text()};
  } catch {
    throw new Error(`The server at ${location.host} does not answer. Check that it is still running, and try again.`);
  }
}

// The response's JSON. A refusal is thrown as a sentence.
export async function ask(path, body, signal) {
  const {status, text} = await send(path, body && JSON.stringify(body), signal);
  if (status === 200) return JSON.parse(text);
  if (status === 401) {
    $("#lock").hidden = false;
    throw new Error(sessionStorage.token
      ? "That token is wrong. Unless it was chosen, the server prints a new one at each start."
      : "This server needs its token.");
  }
  // A proxy answers for a server that is down, and not in JSON.
  const cause = parsed(text)?.detail ?? `the server does not answer: its address gave the status ${status}.`;
  throw new Error(cause.replace(/^(the|line|this|that) /, word => word[0].toUpperCase() + word.slice(1)));
}

export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
