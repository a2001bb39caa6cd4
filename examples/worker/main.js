// The page. It keeps the messages and shows them, and leaves all the work to worker.js.

const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
const [chat, status, send, stop] = ["chat", "status", "send", "stop"].map((id) => document.getElementById(id));
const messages = [{ role: "system", content: "Be brief." }];
let reply;

function addParagraph(text) {
  return chat.appendChild(Object.assign(document.createElement("p"), { textContent: text }));
}

function showState(isBusy, text) {
  send.disabled = isBusy;
  stop.disabled = !isBusy;
  status.textContent = text;
}

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  const content = event.target.text.value;
  event.target.reset();
  messages.push({ role: "user", content });
  addParagraph(content);
  reply = addParagraph("");
  showState(true, "Starting");
  worker.postMessage({ messages });
};

stop.onclick = () => worker.postMessage({ stop: true });

worker.onmessage = ({ data: { progress, text, result, error } }) => {
  if (progress) showState(true, `Read ${progress.fed} of ${progress.total} tokens`);
  if (text) reply.append(text);
  if (error) {
    // A message that has failed would make every later turn fail too.
    if (messages.at(-1).role === "user") messages.pop();
    showState(false, error);
  }
  if (result) {
    // After Stop, the result also has any text that was being held back.
    reply.textContent = result.text;
    messages.push(result.message);
    showState(false, result.finishReason === null ? "Stopped" : "Done");
  }
};
