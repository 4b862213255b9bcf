// Carries the simulators' messages to Python, in the local server or in a worker, and back.
// A message waits until it is answered, however often Python has to be tried.
"use strict";

const settings = document.currentScript.dataset;
const siteRoot = new URL("..", document.currentScript.src);

class Python {
  waiting = new Map();
  count = 0;
  failed = false;

  // Gives { reply }, or { refusal } if Python said no. `trouble` hears of failures and delays.
  ask(address, body, trouble) {
    return new Promise((resolve) => {
      const request = { id: ++this.count, address, body, trouble, resolve };
      this.waiting.set(request.id, request);
      this.failed ? this.retry() : this.post(request);
    });
  }

  post(request) {
    clearTimeout(request.timer);
    request.timer = setTimeout(() => request.trouble(this.slow), this.patience);
    this.transmit(request);
  }

  settle({ id, ...answer }) {
    const request = this.waiting.get(id);
    this.waiting.delete(id);
    clearTimeout(request?.timer);
    request?.resolve(answer);
  }

  fail(message) {
    this.failed = true;
    for (const { timer, trouble } of this.waiting.values()) {
      clearTimeout(timer);
      trouble(message);
    }
  }

  // Sending a message twice is safe, as Python remembers nothing.
  retry() {
    this.failed = false;
    this.start();
    this.waiting.forEach((request) => this.post(request));
  }
}

class ServerPython extends Python {
  patience = 4000; // a step takes a few milliseconds
  slow = "The gridbayes server is not answering. Your clicks are kept. Look at its terminal, then try again.";

  start() {
    this.connection?.abort();
    this.connection = new AbortController();
  }

  async transmit({ id, address, body }) {
    const { signal } = this.connection;
    try {
      const request = { method: "POST", headers: { "content-type": "application/json" }, body, signal };
      const response = await fetch(new URL(`simulators/${address}`, siteRoot), request);
      this.settle({ id, [response.ok ? "reply" : "refusal"]: await response.text() });
    } catch {
      if (signal.aborted) return;
      this.fail(`The gridbayes server has stopped. Nothing is lost: run “${settings.restart}”, then try again.`);
    }
  }
}

function announce(text) {
  for (const line of document.querySelectorAll(".runtime")) line.textContent = text;
}

class WorkerPython extends Python {
  patience = 15000; // the first message waits for a download
  slow = "Python is slow to answer. Your clicks are kept. Wait for it, or check your connection and try again.";

  start() {
    announce("Starting Python… your clicks are kept.");
    const fail = () => {
      const message = "Python could not start. Check your connection, then try again.";
      announce(message);
      this.fail(message);
    };
    const load = [...document.querySelectorAll("[data-simulator]")].map((each) => each.dataset.simulator);
    this.worker?.terminate();
    this.worker = window.earlyWorker ?? new Worker(new URL(settings.worker, siteRoot), { type: "module" });
    window.earlyWorker = null;
    this.worker.onerror = fail;
    this.worker.onmessage = ({ data }) => (data.failed ? fail() : data.ready ? announce("") : this.settle(data));
    this.worker.postMessage({ load });
  }

  transmit({ id, address, body }) {
    this.worker.postMessage({ id, address, body });
  }
}

class NoPython extends Python {
  refusal =
    "Browsers will not run Python for a page opened as a file. To work the controls, run " +
    "“python -m http.server” in this folder and open the address that it prints.";

  start() {
    announce(this.refusal);
  }

  async ask() {
    return { refusal: this.refusal };
  }
}

const python = new (location.protocol === "file:" ? NoPython : settings.worker ? WorkerPython : ServerPython)();
python.start();
