// Sends what is typed to the server, and shows the report as its sections arrive.
"use strict";

const $ = (id) => document.getElementById(id);

// This tab's own store: it outlives a reload, and leaves no data behind when the tab closes.
const kept = {
  get(key) {
    try {
      return JSON.parse(sessionStorage.getItem(key));
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      sessionStorage.removeItem(key);
      sessionStorage.setItem(key, JSON.stringify(value));
    } catch {} // it is full, or forbidden
  },
};

async function post(address, body, signal) {
  const reply = await fetch(address, { method: "POST", body, signal }).catch((error) => {
    throw signal.aborted ? error : new Error("The server cannot be reached. Run `gridbayes learn` again; your typing is kept.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

async function* messages(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

(() => {
  const PAUSE = 150; // ms without a key before a fit starts
  const MOST_KEPT = 2e6; // bytes of a file that a reload can keep
  const form = $("inputs");
  const fields = [...form.elements].filter((field) => field.name);
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");
  const typed = () => Object.fromEntries(fields.map((field) => [field.name, field[property(field)]]));

  let file = null; // {name, blob}; it has no blob if it was too large to outlive a reload
  let described = false; // the columns on show are those of these data
  let earlier = null; // what an example or a model file replaced
  let running, timer, report, reportWanted;

  function fill(values) {
    for (const field of fields) field[property(field)] = values[field.name] ?? "";
    $("options").open = fields.some((field) => $("options").contains(field) && values[field.name]);
  }

  function useFile(chosen) {
    file = chosen;
    described = false;
    $("chosen").hidden = !file;
    $("pasting").hidden = !!file;
    $("chosen").firstChild.textContent = file?.name ?? "";
    kept.set("file", file && { name: file.name });
    if (!file?.blob || file.blob.size > MOST_KEPT) return;
    const reader = new FileReader();
    reader.onload = () => file === chosen && kept.set("file", { name: file.name, bytes: reader.result.split(",").at(-1) });
    reader.readAsDataURL(file.blob);
  }

  // The editor is a plain text box. A copy of its lines behind it gives numbers and the highlight.
  function numberLines(faulty) {
    const lines = $("model").value.split("\n").map((text, i) => {
      const line = Object.assign(document.createElement("div"), { textContent: text });
      line.classList.toggle("faulty", i + 1 === faulty);
      return line;
    });
    $("lines").replaceChildren(...lines);
    $("model").setAttribute("aria-invalid", !!faulty);
  }

  function goToLine(number) {
    const lines = $("model").value.split("\n");
    const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
    $("model").focus();
    $("model").setSelectionRange(start, start + (lines[number - 1] ?? "").length);
  }

  function showProblem(message, line) {
    const make = (name, textContent) => Object.assign(document.createElement(name), { textContent });
    const [words, ...quoted] = message.split("\n\n");
    const parts = [make("p", "")];
    parts[0].append(...words.split(/`([^`]+)`/).map((part, i) => (i % 2 ? make("code", part) : part)));
    if (quoted.length && !line) parts.push(make("pre", quoted.join("\n\n")));
    if (line) parts.push(Object.assign(make("button", `Go to line ${line}`), { type: "button", onclick: () => goToLine(line) }));
    $("problem").replaceChildren(...parts);
    if (/--[a-z]/.test(words)) $("options").open = true;
    numberLines(line);
    reportWanted = false;
    setState("failed", "There is a problem: see the message under the model.");
  }

  function setState(state, words) {
    $("report").dataset.state = state;
    $("progress").textContent = words;
    if (state === "failed") $("save-report").setAttribute("aria-disabled", true);
    else $("save-report").removeAttribute("aria-disabled");
  }

  // Sections of the last report stay until their successors come, so the page does not jump.
  function showOutline(header, outline) {
    if (!$("report").firstChild) $("report").innerHTML = header + Object.values(outline).join("");
    $("report").firstChild.outerHTML = header;
    for (const section of $("report").querySelectorAll("section")) section.classList.add("stale");
    $("problem").replaceChildren();
    numberLines();
    setState("filling", "Checking the answer…");
  }

  function receive(message) {
    if ("columns" in message) [$("columns").innerHTML, described] = [message.columns, true];
    if (message.outline) showOutline(message.header, message.outline);
    if (message.key) $(message.key).outerHTML = message.html;
    if (message.error) showProblem(message.error, message.line);
    if (message.document) {
      report = message.document;
      setState("done", "The report is up to date.");
      if (reportWanted) saveReport();
    }
  }

  async function fit() {
    const { signal } = (running = new AbortController());
    const { pasted, ...job } = typed();
    try {
      if (!described) $("columns").replaceChildren();
      if (file && !file.blob) throw new Error(`${file.name} was too large to keep through the reload. Choose it again.`);
      if (file) job.name = file.name;
      const body = new Blob([JSON.stringify({ ...job, describe: !described }), "\n", file?.blob ?? pasted]);
      for await (const message of messages(await post("/workbench/fit", body, signal))) {
        if (!signal.aborted) receive(message);
      }
    } catch (error) {
      if (!signal.aborted) showProblem(error.message);
    }
  }

  // Closing the connection is what tells the server to stop the older fit.
  function changed(pause = 0) {
    running?.abort();
    report = null;
    kept.set("typed", typed());
    if (!kept.get("typed")) kept.set("typed", { ...typed(), pasted: "" }); // the model matters most
    numberLines();
    setState("fitting", "Fitting…");
    clearTimeout(timer);
    timer = setTimeout(fit, pause);
  }

  function replace(values, chosen) {
    if (kept.get("edited")) earlier = { values: typed(), file };
    kept.set("edited", false);
    $("undo").hidden = !earlier;
    fill(values);
    useFile(chosen);
    changed();
  }

  async function openExample() {
    try {
      replace(await (await fetch(`/workbench/examples/${$("example").value}`)).json(), null);
    } catch {
      showProblem("The server cannot be reached. Run `gridbayes learn` again.");
    }
  }

  async function take(files) {
    for (const chosen of files) {
      const most = Number($("file").dataset.most);
      if (chosen.size > most) {
        running?.abort();
        return showProblem(`${chosen.name} passes the workbench's limit of ${most / 1e6} MB. Use \`gridbayes fit\` on the command line, which takes more.`);
      }
      const bytes = await chosen.arrayBuffer().catch(() => null); // a copy, as the file may change
      if (!bytes?.byteLength) return showProblem(`${chosen.name} is empty, or cannot be read. Choose another file.`);
      if (/\.bayes$/i.test(chosen.name)) replace({ ...typed(), model: new TextDecoder().decode(bytes) }, file);
      else useFile({ name: chosen.name, blob: new Blob([bytes]) });
      kept.set("edited", true);
      changed();
    }
  }

  function download(name, text, type) {
    const href = URL.createObjectURL(new Blob([text], { type }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  function saveReport() {
    reportWanted = !report && $("report").dataset.state !== "failed";
    if (report) download("report.html", report, "text/html");
    else if (reportWanted) $("progress").textContent = "The download starts when the report is ready…";
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target: { name } }) => {
    if (!name) return;
    if (name === "pasted") form.elements.name.value = "";
    if (["pasted", "sheet", "decimal"].includes(name)) described = false;
    kept.set("edited", true);
    changed(PAUSE);
  });
  $("load").onclick = openExample;
  $("undo").onclick = () => {
    const { values, file } = earlier;
    earlier = null;
    replace(values, file);
    kept.set("edited", true);
    $("model").focus();
  };
  $("file").onchange = async () => {
    await take([...$("file").files]);
    $("file").value = ""; // so that the same file, saved again, can be chosen again
  };
  $("remove").onclick = () => {
    useFile(null);
    $("pasted").focus();
    changed();
  };
  $("save-model").onclick = () => download("model.bayes", $("model").value, "application/octet-stream");
  $("save-report").onclick = saveReport;
  for (const type of ["dragover", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (type === "drop") take([...event.dataTransfer.files]);
    });
  }

  const [values, stored] = [kept.get("typed"), kept.get("file")];
  if (!values) return openExample();
  const bytes = stored?.bytes && Uint8Array.from(atob(stored.bytes), (c) => c.charCodeAt(0));
  fill(values);
  useFile(stored && { name: stored.name, blob: bytes && new Blob([bytes]) });
  changed();
})();
