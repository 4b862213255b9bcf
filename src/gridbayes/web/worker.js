// Runs the simulators' Python in the reader's browser, off the page's thread.
import { loadPyodide } from "./pyodide.js";
import createPyodideModule from "./pyodide.asm.js";

// Pyodide compiles its WebAssembly as it arrives, which fails on a host that does not know the type.
const streaming = WebAssembly.instantiateStreaming;
WebAssembly.instantiateStreaming = async (source, imports) => {
  const typed = async () => new Response((await source).body, { headers: { "content-type": "application/wasm" } });
  return streaming(typed(), imports).catch(fail);
};

function fail(error) {
  console.error(error);
  postMessage({ failed: true });
}

async function download(name) {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`${name}: ${response.status}`);
  return response.arrayBuffer();
}

async function boot(addresses) {
  const [python, ...archives] = await Promise.all([
    loadPyodide({ createPyodideModule }),
    download("numpy.zip"),
    download("course.zip"),
  ]);
  for (const archive of archives) python.unpackArchive(archive, "zip", { extractDir: "/course" });
  python.pyimport("sys").path.append("/course");
  const { answer, warm_up } = python.pyimport("gridbayes.course.in_browser");
  addresses.forEach((address) => warm_up(address));
  postMessage({ ready: true });
  return answer;
}

let booted;
onmessage = async ({ data }) => {
  const answer = await (booted ??= boot(data.load).catch(fail)); // early requests wait here, in order
  if (!answer || !data.id) return;
  try {
    postMessage({ id: data.id, ...JSON.parse(answer(data.address, data.body)) });
  } catch (error) {
    console.error(error);
    postMessage({ id: data.id, refusal: "This simulator has a fault. The browser's console has the details." });
  }
};
