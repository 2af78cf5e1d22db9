// Shows the captions a page at a time, and keeps a reviewer's decisions in the browser.
const PAGE_SIZE = 20;
const { id, captions, earlier } = JSON.parse(document.getElementById("review").textContent);
const entries = document.querySelectorAll("template.entry");
const thumbnails = document.querySelectorAll("script.thumbnail");
const main = document.querySelector("main");

const keyOf = ({ image, caption }) => JSON.stringify([image, caption]);
const decisions = new Map(earlier.map((decision) => [keyOf(decision), decision]));
const prefix = `phicap:${id}:`;
let current = 0;
let firstShown = null;
let isStored = true;

// A browser may forbid storage, or have no room left. The toolbar then says so.
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    isStored = false;
  }
}

// Each decision is stored on its own, without its caption, so that 10,000 of them fit.
// The captions' places in sorted order stay the same if a new page shows them in another order.
const sortedKeys = [...new Set(captions.map(keyOf))].sort();
const places = new Map(sortedKeys.map((key, place) => [key, place]));

function restore(storage) {
  for (const entry of captions) {
    const stored = storage.getItem(prefix + places.get(keyOf(entry)));
    if (stored !== null) record(entry, JSON.parse(stored));
  }
  current = Math.min(Number(storage.getItem(`${prefix}current`)), captions.length - 1);
}

function record({ image, caption }, choice) {
  const key = keyOf({ image, caption });
  if (choice) decisions.set(key, { image, caption, ...choice });
  else decisions.delete(key);
}

function decide(choice) {
  const entry = captions[current];
  record(entry, choice);
  withStorage((storage) => storage.setItem(prefix + places.get(keyOf(entry)), JSON.stringify(choice)));
  select(choice ? current + 1 : current);
}

const articleOf = (at) => main.children[at - firstShown];

function showPage(first) {
  firstShown = first;
  main.replaceChildren();
  for (let at = first; at < Math.min(first + PAGE_SIZE, captions.length); at++) {
    const article = entries[at].content.firstElementChild.cloneNode(true);
    const photo = article.querySelector("img");
    if (photo) photo.src = thumbnails[photo.dataset.photo].textContent;
    article.querySelector(".review").append(document.getElementById("controls").content.cloneNode(true));
    article.dataset.at = at;
    main.append(article);
  }
}

function describe(decision, verdict) {
  if (!decision) return `No decision, so it ${verdict}.`;
  return { accept: "Accepted.", reject: "Rejected.", edit: `Edited: ${decision.text}` }[decision.decision];
}

function refresh() {
  for (const article of main.children) {
    const at = Number(article.dataset.at);
    const decision = decisions.get(keyOf(captions[at]));
    const { verdict } = article.querySelector(".review").dataset;
    article.querySelector(".decision").textContent = describe(decision, verdict);
    article.classList.toggle("current", at === current);
    if (decision) article.dataset.decision = decision.decision;
    else delete article.dataset.decision;
  }
  const number = (count) => count.toLocaleString("en");
  const warning = isStored ? "" : " This browser cannot keep them, so save before you leave.";
  document.getElementById("progress").textContent =
    `Caption ${number(current + 1)} of ${number(captions.length)}. Decisions: ${number(decisions.size)}.${warning}`;
}

function select(at, { moves = true } = {}) {
  current = Math.max(0, Math.min(at, captions.length - 1));
  const first = current - (current % PAGE_SIZE);
  if (first !== firstShown) showPage(first);
  withStorage((storage) => storage.setItem(`${prefix}current`, current));
  refresh();
  if (!moves) return;
  const article = articleOf(current);
  article.focus({ preventScroll: true });
  // Until the photos are decoded, the articles do not have their heights.
  const photos = [...main.querySelectorAll("img")].map((photo) => photo.decode());
  Promise.allSettled(photos).then(() => articleOf(current).scrollIntoView({ block: "nearest" }));
}

function showEditor(isShown) {
  const article = articleOf(current);
  for (const part of article.querySelectorAll("textarea, .editing")) part.hidden = !isShown;
  return article.querySelector("textarea");
}

function edit() {
  const entry = captions[current];
  const editor = articleOf(current).querySelector("textarea");
  if (editor.hidden) editor.value = decisions.get(keyOf(entry))?.text ?? entry.mended ?? entry.caption;
  showEditor(true).focus();
}

function keepEdit(text) {
  const { caption, mended } = captions[current];
  if (!/[\p{L}\p{N}]/u.test(text)) return;
  showEditor(false);
  if (text === caption) decide({ decision: "accept" });
  else if (text === mended) decide({ decision: "edit", text, model_labelled: true });
  else decide({ decision: "edit", text });
}

function nextUndecided() {
  const isOpen = (entry) => !decisions.has(keyOf(entry));
  const below = captions.findIndex((entry, at) => at > current && isOpen(entry));
  const found = below >= 0 ? below : captions.findIndex(isOpen);
  if (found >= 0) select(found);
}

function save() {
  const text = JSON.stringify([...decisions.values()], null, 1);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = "decisions.json";
  link.click();
}

// A decision moves on, so undoing at a caption without one means the caption above.
function undo() {
  if (!decisions.has(keyOf(captions[current]))) select(current - 1);
  decide(null);
}

const ACTIONS = {
  accept: () => decide({ decision: "accept" }),
  reject: () => decide({ decision: "reject" }),
  undo: () => decide(null),
  earlier: () => select(firstShown - PAGE_SIZE),
  later: () => select(firstShown + PAGE_SIZE),
  edit,
  save,
};
const KEYS = {
  a: ACTIONS.accept,
  r: ACTIONS.reject,
  e: edit,
  u: undo,
  s: save,
  n: nextUndecided,
  j: () => select(current + 1),
  k: () => select(current - 1),
};

addEventListener("click", ({ target }) => {
  const article = target.closest("article");
  if (article) select(Number(article.dataset.at), { moves: false });
  ACTIONS[target.dataset.do]?.();
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("textarea")) return editorKey(event);
  const action = KEYS[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});

function editorKey(event) {
  const at = Number(event.target.closest("article").dataset.at);
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    current = at;
    keepEdit(event.target.value.trim());
  } else if (event.key === "Escape") {
    select(at);
    showEditor(false);
  }
}

withStorage(restore);
select(current, { moves: current > 0 });
