// The server draws everything. This script fetches what takes longer, and handles marks and keys.
"use strict";

const byId = (id) => document.getElementById(id);
const cards = () => [...document.querySelectorAll("main [data-row]")];
const boxOf = (card) => card.querySelector("input[type=checkbox]");
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

async function ask(address, options) {
  const alert = byId("alert");
  const answer = await fetch(address, options)
    .then((response) => response.json())
    .catch(() => ({ error: alert.dataset.lost }));
  alert.textContent = answer.error || "";
  alert.hidden = !answer.error;
  return answer.error ? null : answer;
}

function showMarks() {
  for (const card of cards()) card.classList.toggle("marked", boxOf(card).checked);
}

// Marks are sent one after another, so that the last change of a row is the one that stays.
let saving = Promise.resolve();

function mark(chosen, isMarked) {
  chosen = chosen.filter((card) => card.classList.contains("marked") !== isMarked);
  const body = new URLSearchParams([["marked", isMarked], ...chosen.map((card) => ["row", card.dataset.row])]);
  for (const card of chosen) boxOf(card).checked = isMarked;
  showMarks();
  saving = saving.then(async () => {
    const answer = await ask(`marks${location.search}`, { method: "POST", body, keepalive: true });
    if (answer) byId("marks").innerHTML = answer.html;
    else for (const card of chosen) boxOf(card).checked = !isMarked;
    showMarks();
  });
}

async function fillPage(pager) {
  const holder = document.querySelector("main [data-cards]");
  const onward = byId(pager.dataset.onward);
  const unreadable = byId("unreadable").lastChild;
  let wanted = Number(pager.dataset.wanted);
  byId("stop").hidden = !wanted;
  byId("stop").onclick = () => (byId("stop").hidden = true);
  while (wanted && !byId("stop").hidden) {
    const answer = await ask(`rows${onward.search}&most=${wanted}`);
    if (!answer || byId("stop").hidden) break;
    holder.insertAdjacentHTML(onward.id === "next" ? "beforeend" : "afterbegin", answer.html);
    if (answer.onward) onward.href = answer.onward;
    else onward.removeAttribute("href");
    byId("status").textContent = answer.status;
    unreadable.textContent = Number(unreadable.textContent) + answer.unreadable;
    wanted = answer.wanted;
    showMarks();
  }
  byId("stop").hidden = true;
  byId("unreadable").hidden = unreadable.textContent === "0";
  byId("empty").hidden = Boolean(cards().length || onward.href);
  pager.dataset.wanted = 0;
}

async function followInspection(summary) {
  for (let wait = 200; "pending" in summary.dataset; wait = Math.min(2 * wait, 1500)) {
    await pause(wait);
    const answer = await ask(`summary${location.search}`);
    if (!answer) return;
    const scrolled = summary.querySelector(".classes")?.scrollTop;
    summary.innerHTML = answer.html;
    summary.querySelector(".classes")?.scrollTo(0, scrolled);
    if (!answer.done) continue;
    delete summary.dataset.pending;
    if (new URLSearchParams(location.search).has("finding")) location.reload();
  }
}

const previews = new IntersectionObserver(async (entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    previews.unobserve(target);
    target.innerHTML = (await ask(`preview${target.dataset.preview}`))?.html ?? "";
  }
});

function move(current, steps, byLines) {
  const all = cards();
  const across = byLines ? all.filter((card) => card.offsetTop === all[0].offsetTop).length : 1;
  const card = current ? all[all.indexOf(current) + steps * across] : all[0];
  card?.querySelector(".open").focus({ preventScroll: true });
  card?.scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.type === "search") return;
  const isWhole = !byId("pager");
  const current = isWhole ? cards()[0] : event.target.closest("main [data-row]");
  const turn = (id) => saving.then(() => byId(id)?.click());
  const actions = {
    arrowright: () => (isWhole ? turn("next") : move(current, 1)),
    arrowleft: () => (isWhole ? turn("previous") : move(current, -1)),
    arrowdown: !isWhole && (() => move(current, 1, true)),
    arrowup: !isWhole && (() => move(current, -1, true)),
    x: current && (() => mark([current], !boxOf(current).checked)),
    a: cards().length && (() => mark(cards(), !cards().every((card) => boxOf(card).checked))),
    n: () => turn("next"),
    p: () => turn("previous"),
    escape: () => (isWhole ? history.back() : byId("stop").click()),
    "/": () => [...document.querySelectorAll("#filter [type=search]")].pop()?.focus(),
  };
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("click", ({ target }) => {
  const card = target.closest("[data-row]");
  if (!card || target.closest("a")) return;
  if (target.type === "checkbox") mark([card], target.checked);
  else if (card.closest("[data-cards]") && !String(getSelection())) card.querySelector(".open").click();
});

// A page that the browser brings back from its history may have stale marks.
addEventListener("pageshow", (event) => event.persisted && location.reload());

showMarks();
document.querySelectorAll("[data-preview]").forEach((preview) => previews.observe(preview));
if (byId("overview")) {
  const narrow = matchMedia("(max-width: 800px)");
  narrow.onchange = () => (byId("overview").open = !narrow.matches);
  narrow.onchange();
  followInspection(byId("summary"));
}
if (byId("pager")) fillPage(byId("pager"));
