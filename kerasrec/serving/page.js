const $ = (id) => document.getElementById(id);
const CHOICES = ["read", "pin", "block"];
const SETTINGS = ["diversity", "cap", "search"];
const PAGE = 20;
const articles = new Map(); // by id, each that an answer has held

// The address holds all that the visitor chose, so that Reload, Back and a copied link work.

const state = () => new URLSearchParams(location.hash.slice(1));
const chosen = (choice) => state().getAll(choice);

function change(edit, step = true) {
  const next = state();
  edit(next);
  if (`${next}` !== `${state()}`) history[step ? "pushState" : "replaceState"](null, "", `#${next}`);
}

function choose(choice, id, wanted) {
  change((next) => {
    for (const name of choice === "read" ? ["read"] : ["pin", "block"]) next.delete(name, id);
    if (wanted) next.append(choice, id);
  });
  recommend();
}

// Talking to the server.

const turns = new Map(); // the latest request for each purpose
const problems = new Map();
let token = sessionStorage.getItem("token") ?? "";

async function send(path, body) {
  if (/[^ -~]/.test(token)) return { status: 401 }; // no header can hold it
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  try {
    const options = { headers, signal: AbortSignal.timeout(20_000), ...(body && { method: "POST", body: JSON.stringify(body) }) };
    const response = await fetch(path, options);
    return { status: response.status, answer: await response.json() };
  } catch {
    return { status: 503 };
  }
}

// Calls `show` with the answer, or with null for a failure, unless a later request for the purpose has overtaken it.
async function ask(purpose, path, body, show) {
  const turn = Symbol();
  turns.set(purpose, turn);
  for (let wait = 500; turns.get(purpose) === turn; wait = Math.min(2 * wait, 8000)) {
    const { status, answer } = await send(path, body);
    if (turns.get(purpose) !== turn) return;
    report(purpose, status, answer?.detail);
    steadily(() => show(status === 200 ? answer : null));
    if (status < 500) return;
    await new Promise((wake) => setTimeout(wake, wait));
  }
}

function report(purpose, status, detail) {
  if (status === 200) problems.delete(purpose);
  else if (status === 401) problems.set(purpose, { login: true, text: token ? "The server refused that token." : "Enter this server's token." });
  else problems.set(purpose, { text: status < 500 ? detail : "The server does not answer. Trying again…" });
  const all = [...problems.values()];
  const problem = all.find(({ login }) => login) ?? all[0];
  $("trouble").hidden = !problem;
  $("login").hidden = !problem?.login;
  if ($("problem").textContent !== problem?.text) $("problem").textContent = problem?.text ?? "";
}

// Drawing. Strings become text nodes, so nothing that the server sends is ever parsed as markup.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// By most of the letters. The browser would go by the first, which may be that of a Latin name.
function directed(tag, className, text) {
  const count = (pattern) => text.match(pattern)?.length ?? 0;
  const fromTheRight = count(/[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/gu);
  return Object.assign(element(tag, className, text), { dir: 2 * fromTheRight > count(/\p{L}/gu) ? "rtl" : "ltr" });
}

function button(node, action, onclick) {
  node.dataset.action = action;
  // By the second click of a double click, another article may be under the pointer. So too while Enter is held.
  node.onclick = (event) => event.detail > 1 || onclick();
  node.onkeydown = (event) => !(event.repeat && event.key === "Enter");
  return node;
}

function row(article, ...actions) {
  const tags = ["pinned", "explored"].filter((tag) => article[tag]).map((tag) => element("span", "tag", tag));
  const kicker = article.category ? [element("bdi", "kicker", article.category)] : [];
  const facts = element("div", "facts", ...kicker, ...tags, element("bdi", "id", article.id));
  const node = element("li", "", element("div", "top", facts, ...actions));
  node.dataset.id = article.id;
  return node;
}

function offered(article) {
  const { id, title, because } = article;
  articles.set(id, { id, title, category: article.category });
  const toggle = (label, choice) =>
    button(element("button", "action", label), choice, () => choose(choice, id, !chosen(choice).includes(id)));
  const node = row(article, toggle("Pin", "pin"), toggle("Block", "block"));
  node.append(button(directed("button", "title", title || id), "read", () => choose("read", id, true)));
  const strong = because.filter((reason) => reason.drop > because[0].drop / 2).slice(0, 2);
  const quotes = strong.flatMap((reason) => [" and ", element("q", "", directed("bdi", "", reason.title || reason.id))]);
  if (strong.length) node.append(element("small", "because", "Because you read ", ...quotes.slice(1)));
  return node;
}

function kept(choice, id) {
  const article = articles.get(id) ?? { id };
  const node = row(article, button(element("button", "action", "Remove"), "remove", () => choose(choice, id, false)));
  if (article.title) node.append(directed("span", "title", article.title));
  return node;
}

// Redraws a list. The focus stays at its place in it, or else goes to the section's heading.
function fill(list, rows) {
  const focused = document.activeElement;
  const place = [...list.children].findIndex((node) => node.contains(focused));
  list.replaceChildren(...rows);
  if (place < 0) return;
  const next = rows[Math.min(place, rows.length - 1)]?.querySelector(`[data-action=${focused.dataset.action}]`);
  (next ?? list.closest("section").querySelector("h2")).focus({ preventScroll: true });
}

// Keeps the section that was last used where it is on the screen, while those above it change their height.
let anchor = document.body;
function steadily(draw) {
  const before = anchor.getBoundingClientRect().top;
  draw();
  mark();
  scrollBy(0, anchor.getBoundingClientRect().top - before);
}

function mark() {
  const now = state();
  for (const node of document.querySelectorAll(":is(#list, #found) [data-action]")) {
    const on = now.has(node.dataset.action, node.closest("li").dataset.id);
    if (node.dataset.action === "read") node.classList.toggle("read", on);
    else node.ariaPressed = on;
  }
}

function showChoices() {
  for (const choice of CHOICES) {
    const ids = choice === "read" ? chosen(choice).toReversed() : chosen(choice);
    fill($(choice), ids.map((id) => kept(choice, id)));
    $(choice).parentElement.hidden = !ids.length;
  }
  $("clear").hidden = !CHOICES.flatMap(chosen).length;
  $("nothing").hidden = !$("clear").hidden;
}

// The requests.

function recommend() {
  const [history, pin, block] = CHOICES.map(chosen);
  const diversity = Number($("diversity").value);
  const body = { history, pin, block, diversity, max_per_category: Number($("cap").value) || null, explain: true };
  $("amount").value = diversity.toFixed(1);
  $("list").ariaBusy = true;
  steadily(showChoices);
  ask("list", "recommend", body, (answer) => {
    const heading = history.length ? "For you" : "To start with";
    $("heading").textContent = !answer ? "No list for now" : answer.articles.length ? heading : "Nothing is left";
    fill($("list"), answer?.articles.map(offered) ?? []);
    $("list").ariaBusy = false;
  });
}

function search(offset = 0) {
  const text = $("search").value;
  if (!offset) $("more").hidden = true;
  ask("search", `articles?${new URLSearchParams({ search: text, k: PAGE, offset })}`, null, (answer) => {
    if (offset && !answer) return;
    const rows = answer?.articles.map(offered) ?? [];
    if (offset) $("found").append(...rows);
    else fill($("found"), rows);
    if (offset) rows[0]?.querySelector(".title").focus();
    else $("found").scrollTop = 0;
    $("none").textContent = answer && !$("found").children.length ? `No article matches “${text}”.` : "";
    $("more").hidden = !answer?.more;
  });
}

function start() {
  for (const name of SETTINGS) $(name).value = state().get(name) ?? $(name).defaultValue ?? "";
  ask("about", "health", null, (answer) => {
    if (answer) $("about").textContent = `${answer.model} is choosing from ${answer.articles.toLocaleString("en")} articles.`;
  });
  // The address has only the ids, and ranking them gives their titles.
  const candidates = CHOICES.flatMap(chosen).filter((id) => !articles.has(id));
  turns.delete("titles");
  problems.delete("titles");
  if (candidates.length) {
    ask("titles", "rank", { candidates }, (answer) => {
      for (const article of answer?.articles ?? []) articles.set(article.id, article);
      showChoices();
    });
  }
  recommend();
  search();
}

for (const name of ["diversity", "cap"]) {
  $(name).onchange = () => {
    change((next) => next.set(name, $(name).value));
    recommend();
  };
}
$("search").oninput = () => {
  change((next) => next.set("search", $("search").value), false);
  search();
};
$("more").onclick = () => search($("found").children.length);
$("clear").onclick = () => {
  change((next) => CHOICES.forEach((choice) => next.delete(choice)));
  $("clear").previousElementSibling.focus({ preventScroll: true });
  recommend();
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  sessionStorage.setItem("token", token);
  $("token").select();
  start();
};
for (const kind of ["pointerdown", "focusin"]) {
  addEventListener(kind, ({ target }) => (anchor = target.closest?.("section") ?? anchor));
}
addEventListener("popstate", start);
start();
