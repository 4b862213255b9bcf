// Runs the simulators' Python in the reader's browser, off the page's thread.
import { loadPyodide } from "./pyodide.mjs";

async function download(name) {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`${name}: ${response.status}`);
  return response.arrayBuffer();
}

async function boot(addresses) {
  const [python, ...archives] = await Promise.all([loadPyodide(), download("numpy.zip"), download("course.zip")]);
  for (const archive of archives) python.unpackArchive(archive, "zip", { extractDir: "/course" });
  python.pyimport("sys").path.append("/course");
  const { answer, warm_up } = python.pyimport("gridbayes.course.in_browser");
  addresses.forEach((address) => warm_up(address));
  postMessage({ ready: true });
  return answer;
}

let booted;
onmessage = async ({ data }) => {
  try {
    // Requests that arrive during the boot wait here, in order.
    const answer = await (booted ??= boot(data.load));
    if (data.id) postMessage({ id: data.id, ...JSON.parse(answer(data.address, data.body)) });
  } catch (error) {
    console.error(error);
    postMessage({ failed: true });
  }
};
