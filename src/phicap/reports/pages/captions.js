function light(source) {
  for (const each of document.querySelectorAll(".lit")) each.classList.remove("lit");
  const phrase = source?.closest("[data-phrase]");
  if (!phrase) return;
  const at = phrase.dataset.phrase;
  const same = `[data-phrase="${at}"], [data-place="${at}"]`;
  for (const each of phrase.closest("article").querySelectorAll(same)) each.classList.add("lit");
}

addEventListener("pointerover", ({ target }) =>
  light(target.closest("[data-phrase]") ?? document.activeElement),
);
addEventListener("focusin", ({ target }) => light(target));
addEventListener("focusout", () => light(null));

addEventListener("input", ({ target }) => {
  if (target.type !== "range") return;
  const all = (selector) => target.closest("article").querySelectorAll(selector);
  const read = target.valueAsNumber;
  all(".steps li").forEach((each, at) => (each.hidden = at !== read - 1));
  all(".place").forEach((each, at) => each.classList.toggle("read", at < read));
  all(".regions li").forEach((each, at) => each.classList.toggle("unread", at >= read));
});
