// Reading the file that the user has chosen.

// Its text. `mostBytes` is the server's limit on a request.
export async function textOf(file, mostBytes) {
  if (file.size > mostBytes) {
    throw new Error(`${file.name} is over the server's limit of ${mostBytes.toLocaleString("en")} bytes. `
      + "Send a part of it, or use seqyard predict.");
  }
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = {"255,254": "utf-16le", "254,255": "utf-16be"}[bytes.slice(0, 2)] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  if (/[\0\ufffd]/.test(text)) throw new Error(`${file.name} is not UTF-8 text. Save it as that, or as "CSV UTF-8" from a spreadsheet.`);
  return text;
}
