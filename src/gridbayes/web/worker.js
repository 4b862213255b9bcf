// Runs the simulators' Python in the reader's browser, off the page's thread.
import { startPython } from "./python.js";

function fail(error) {
  console.error(error);
  postMessage({ failed: true });
}

// It starts before the page has said which simulators it has, or is listening for a failure.
const started = new Promise((resolve, reject) => startPython(["numpy.zip", "course.zip"], reject).then(resolve, reject))
  .then((python) => [python, python.pyimport("gridbayes.course.in_browser")]);

async function boot(addresses) {
  const [python, { answer, warm_up }] = await started;
  const steps = warm_up(python.toPy(addresses));
  // One step at a time, so that a reader's click goes ahead of the rest.
  const next = () => (steps.next().done ? postMessage({ ready: true }) : setTimeout(next));
  setTimeout(next);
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
