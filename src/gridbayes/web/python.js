// Starts Python in a worker, for the simulators or for the engine.
import { loadPyodide } from "./pyodide.js";

const LOCAL_HEADER = 0x04034b50;

export async function download(name) {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`${name}: ${response.status}`);
  return response.arrayBuffer();
}

// The members of a zip file, as [path, bytes], and still packed if they were.
function* members(zip) {
  const [view, decoder] = [new DataView(zip), new TextDecoder()];
  for (let at = 0; view.getUint32(at, true) === LOCAL_HEADER; ) {
    const [size, nameSize] = [view.getUint32(at + 18, true), view.getUint16(at + 26, true)];
    const start = at + 30 + nameSize + view.getUint16(at + 28, true);
    yield [decoder.decode(new Uint8Array(zip, at + 30, nameSize)), new Uint8Array(zip, start, size)];
    at = start + size;
  }
}

// The files of an archive that `runtime.solid` wrote. The browser inflates it several times faster
// than Python would.
async function unpack(archive) {
  const [[, packed]] = members(archive);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate-raw"));
  return [...members(await new Response(stream).arrayBuffer())];
}

// Compiles as it downloads, which fails on a host that does not know the type. From one that does,
// the response is left alone, so that the browser can keep the compiled code.
async function compile(response) {
  const headers = { "content-type": "application/wasm" };
  const typed = response.headers.get("content-type") === headers["content-type"];
  return WebAssembly.compileStreaming(typed ? response : new Response(response.body, { headers }));
}

// `fail` is for a fault in Pyodide's WebAssembly, after which its loader would wait for ever.
export async function startPython(archives, fail) {
  // Pyodide would not begin to compile until its script had been parsed, so that is done for it.
  const [plainFetch, wasm] = [fetch, new URL("pyodide.asm.wasm", import.meta.url)];
  const compiled = fetch(wasm).then(compile);
  self.fetch = (address, options) => (`${address}` === wasm.href ? compiled : plainFetch(address, options));
  WebAssembly.instantiateStreaming = (source, imports) =>
    source.then(async (module) => ({ module, instance: await WebAssembly.instantiate(module, imports) })).catch(fail);
  // A plain import would hold up every other download until this megabyte of script was parsed.
  const script = import("./pyodide.asm.js");
  const createPyodideModule = async (settings) => (await script).default(settings);
  const unpacked = archives.map((name) => download(name).then(unpack));
  const [python, ...files] = await Promise.all([loadPyodide({ createPyodideModule }), ...unpacked]);
  const paths = files.flat().map(([name, bytes]) => [`/packages/${name}`, bytes]);
  for (const folder of new Set(paths.map(([path]) => python.PATH.dirname(path)))) python.FS.mkdirTree(folder);
  for (const [path, bytes] of paths) python.FS.writeFile(path, bytes, { canOwn: true });
  python.pyimport("sys").path.append("/packages");
  return python;
}
