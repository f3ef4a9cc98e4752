// Pages work without this. It sends large files in pieces, reports a failed sending, and ticks every row at once.

const MOST_IN_A_FORM = 10 * 1024 * 1024;

async function post(form, address, body) {
  const headers = { "X-CSRFToken": form.elements.csrfmiddlewaretoken.value };
  const response = await fetch(address, { method: "POST", headers, body, redirect: "error" });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? "The upload was cut off. Try again.");
}

async function sendInPieces(form, input, status) {
  const [file] = input.files;
  const address = form.dataset.uploads;
  const begun = await post(form, address, new URLSearchParams({ size: file.size, name: file.name }));
  const { id, piece } = await begun.json();
  for (let start = 0; start < file.size; start += piece) {
    status.textContent = `Uploading ${file.name}: ${Math.floor((100 * start) / file.size)}%`;
    await post(form, `${address}${id}/${start / piece}/`, file.slice(start, start + piece));
  }
  form.elements[`${input.name}-upload`].value = id;
  input.value = "";
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const chosen = [...form.querySelectorAll("input[type=file]")].filter((input) => input.files.length);
  const large = chosen.filter((input) => "inPieces" in input.dataset);
  const small = chosen.filter((input) => !large.includes(input)).flatMap((input) => [...input.files]);
  const status = form.querySelector("[role=status]");
  if (small.reduce((sum, file) => sum + file.size, 0) > MOST_IN_A_FORM) {
    event.preventDefault();
    event.stopPropagation();
    status.textContent = "The files come to more than 10 MB. Choose fewer, or smaller ones.";
  } else if (large.length) {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    try {
      for (const input of large) await sendInPieces(form, input, status);
      form.requestSubmit(event.submitter);
    } catch (error) {
      status.textContent = error.message;
    }
    form.ariaBusy = "false";
  }
}, { capture: true });

for (const failure of ["htmx:responseError", "htmx:sendError"]) {
  document.addEventListener(failure, ({ target }) => {
    const status = target.querySelector("[role=status]");
    if (status) status.textContent = "That did not get through. Try again, or load the page anew.";
  });
}

document.addEventListener("change", ({ target }) => {
  if (!("ticksAll" in target.dataset)) return;
  for (const box of target.form.querySelectorAll("input[name=case]")) box.checked = target.checked;
});
