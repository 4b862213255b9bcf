// Sends a reader's actions to Python and morphs the reply into the page. It holds no statistics.
// The message is described in exchange.py.
"use strict";

const settings = document.currentScript.dataset;
const sections = document.querySelectorAll("[data-simulator]");

// Python understood, and said no. Any other failure means that Python could not be reached.
class Refusal extends Error {}

function throughServer() {
  const stopped =
    `The gridbayes server has stopped. Nothing is lost: run “gridbayes learn --port ${location.port}”, ` +
    "then try again.";
  return async (address, body) => {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body };
    const response = await fetch(`simulators/${address}`, request).catch(() => null);
    const text = await response?.text().catch(() => null);
    if (text == null) throw new Error(stopped);
    if (!response.ok) throw new Refusal(text);
    return text;
  };
}

function throughWorker() {
  const announce = (text) => sections.forEach((each) => (each.querySelector(".runtime").textContent = text));
  if (location.protocol === "file:") {
    const remedy =
      "Browsers will not run Python for a page opened as a file. To work the controls, run " +
      "“python -m http.server” in this folder and open the address that it prints.";
    announce(remedy);
    return () => Promise.reject(new Refusal(remedy));
  }
  const waiting = new Map();
  let worker, count = 0;
  function start() {
    announce("Starting Python… your clicks are kept.");
    worker = new Worker(settings.worker, { type: "module" });
    worker.postMessage({ load: [...sections].map((each) => each.dataset.simulator) });
    worker.onerror = fail;
    worker.onmessage = ({ data }) => {
      if (data.failed) return fail();
      if (data.ready) return announce("");
      const { resolve, reject } = waiting.get(data.id);
      waiting.delete(data.id);
      data.reply ? resolve(data.reply) : reject(new Refusal(data.refusal));
    };
  }
  function fail() {
    const message = "Python could not start. Check your connection, then try again.";
    worker.terminate();
    worker = null;
    announce(message);
    waiting.forEach(({ reject }) => reject(new Error(message)));
    waiting.clear();
  }
  start();
  return (address, body) =>
    new Promise((resolve, reject) => {
      if (!worker) start();
      waiting.set(++count, { resolve, reject });
      worker.postMessage({ id: count, address, body });
    });
}

class Simulator {
  queue = []; // actions that Python has not yet answered, as [name, value]
  sent = 0; // how many of those it is working on
  playing = null;

  constructor(section, ask) {
    Object.assign(this, { section, ask, prefix: `${section.id}.`, view: section.querySelector(".view") });
    const own = [...new URLSearchParams(location.search)].filter(([key]) => key.startsWith(this.prefix));
    this.state = String(new URLSearchParams(own.map(([key, value]) => [key.slice(this.prefix.length), value])));
    this.fromLink = this.state !== "";
    this.view.addEventListener("click", (event) => this.press(event.target.closest("button")));
    // A half-typed number is no error, so a box is judged only when the reader leaves it.
    this.view.addEventListener("input", ({ target }) => target.validity.valid && this.set(target));
    this.view.addEventListener("change", ({ target }) => target.validity.valid || this.set(target));
    if (this.fromLink) this.flush();
  }

  get busy() {
    return this.section.hasAttribute("data-busy");
  }

  press(button) {
    // While replies are due, a button that looks disabled may be about to wake.
    if (!button || (button.ariaDisabled && !this.queue.length)) return;
    const wasPlaying = this.playing;
    this.pause();
    if (button.dataset.action) this.send([button.dataset.action, null]);
    if (button.dataset.play && !wasPlaying) this.play(button.dataset.play);
  }

  set(control) {
    const { field, stops } = control.dataset;
    let value = stops ? stops.split(" ")[control.value] : control.value;
    if (control.type === "checkbox") value = control.checked ? "yes" : "no";
    // Of a drag's positions that have not been sent yet, only the last matters.
    if (this.queue.length > this.sent && this.queue.at(-1)[0] === field) this.queue.pop();
    this.send([field, value]);
  }

  send(...actions) {
    this.queue.push(...actions);
    this.flush();
  }

  async flush() {
    if (this.busy) return;
    this.section.toggleAttribute("data-busy", true);
    try {
      do {
        const actions = this.queue.slice(0, Number(settings.mostActions));
        this.sent = actions.length;
        await this.exchange(actions);
      } while (this.queue.length);
    } catch (error) {
      this.pause();
      this.notify(error.message, "Try again", () => this.flush());
    }
    this.sent = 0;
    this.section.toggleAttribute("data-busy", false);
  }

  async exchange(actions) {
    let reply;
    try {
      reply = JSON.parse(await this.ask(this.section.dataset.simulator, JSON.stringify({ state: this.state, actions })));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const preface = this.fromLink ? "This link cannot be opened, so the simulator starts afresh. " : "";
      if (this.fromLink) this.state = "";
      this.fromLink = false;
      this.queue.splice(0, actions.length);
      this.pause();
      return this.notify(preface + error.message);
    }
    this.fromLink = false;
    this.queue.splice(0, actions.length);
    this.state = reply.state;
    this.morph(reply.html);
    this.notify(reply.problem);
    this.section.querySelector(".permalink").search = this.query(location.search);
    // Browsers ration changes of address, and are slow to make them, so wait for a lull.
    clearTimeout(this.saving);
    this.saving = setTimeout(() => this.save(), 300);
  }

  morph(html) {
    const focused = this.view.contains(document.activeElement) && document.activeElement;
    const fresh = this.view.cloneNode(false);
    fresh.innerHTML = html;
    if (this.playing && this.playButton(fresh)?.ariaDisabled !== null) this.playing = null;
    this.showPlaying(fresh);
    morphdom(this.view, fresh, {
      childrenOnly: true,
      onBeforeElUpdated: (old, next) => {
        if (old.tagName === "DETAILS") next.open = old.open;
        const field = old.dataset?.field;
        if (!field) return !old.isEqualNode(next) || old.querySelector("[data-field]") !== null;
        // The reader is ahead of this reply: still dragging, or still typing.
        const typing = old === focused && old.type === "number" && (old.value === "" || +old.value === +next.value);
        return !typing && !this.queue.some(([name]) => name === field);
      },
    });
    if (focused && document.activeElement !== focused) {
      (focused.isConnected ? focused : this.section).focus({ preventScroll: true });
    }
  }

  play(action) {
    const playing = (this.playing = { action, due: 1, since: performance.now() });
    const frame = () => {
      if (this.playing !== playing) return;
      const now = performance.now();
      const rate = Number(this.playButton(this.view).dataset.rate);
      // Time spent in another tab, or waiting for Python to start, is not made up afterwards.
      playing.due = Math.min(playing.due + (rate * (now - playing.since)) / 1000, 1 + rate / 4);
      playing.since = now;
      const calm = matchMedia("(prefers-reduced-motion: reduce)").matches && now - playing.sent < 250;
      if (playing.due >= 1 && !this.busy && !calm) {
        this.send(...Array(Math.floor(playing.due)).fill([action, null]));
        Object.assign(playing, { due: playing.due % 1, sent: now });
      }
      requestAnimationFrame(frame);
    };
    this.showPlaying();
    frame();
  }

  pause() {
    this.playing = null;
    this.showPlaying();
  }

  playButton(view) {
    return view.querySelector(`[data-play="${this.playing.action}"]`);
  }

  showPlaying(view = this.view) {
    for (const button of view.querySelectorAll("[data-play]")) {
      const label = button.dataset.play === this.playing?.action ? "Pause" : "Play";
      if (button.textContent !== label) button.textContent = label;
    }
    const status = view.querySelector(".status");
    const live = this.playing ? "off" : "polite";
    if (status.ariaLive === live) return;
    status.ariaLive = live;
    status.innerHTML += ""; // fresh nodes, so that the state at a pause is spoken
  }

  notify(message, label, remedy) {
    const notice = this.section.querySelector(".notice");
    if (!message && !notice.firstChild) return;
    if (notice.contains(document.activeElement)) this.section.focus({ preventScroll: true });
    notice.replaceChildren();
    if (!message) return;
    const button = Object.assign(document.createElement("button"), { textContent: label ?? "Close" });
    button.addEventListener("click", remedy ?? (() => this.notify()));
    notice.append(Object.assign(document.createElement("p"), { textContent: message }), button);
  }

  // A query string with this simulator's part brought up to date.
  query(search) {
    const others = [...new URLSearchParams(search)].filter(([key]) => !key.startsWith(this.prefix));
    const own = [...new URLSearchParams(this.state)].map(([key, value]) => [this.prefix + key, value]);
    return String(new URLSearchParams([...others, ...own]));
  }

  save() {
    const address = new URL(location);
    address.search = this.query(address.search);
    history.replaceState(null, "", address);
  }
}

const ask = settings.worker ? throughWorker() : throughServer();
for (const section of sections) new Simulator(section, ask);
