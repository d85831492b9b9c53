// Keys and clicks move between steps, and served pages follow their files.
(() => {
  const all = (selector, within) => [...within.querySelectorAll(selector)];

  function start(root) {
    root.dataset.started = "";
    for (const part of all("script[type='text/html']", root)) part.outerHTML = part.textContent;
    const ownsPage = root.classList.contains("whole-page");
    const numbers = (selector) => all(selector, root).map((card) => Number(card.dataset.step));
    const lastStep = () => Math.max(0, ...numbers("[data-step]"));
    const stepInAddress = () => ownsPage && Number(location.hash.match(/^#step-(\d+)$/)?.[1]);
    let current = stepInAddress() || Number(root.querySelector("[data-first]")?.dataset.first) || 1;
    let showsAll = false;

    function draw() {
      current = Math.max(1, Math.min(current, lastStep()));
      for (const part of all(".controls, .rail", root)) part.hidden = false;
      for (const card of all("[data-step]", root)) {
        card.hidden = !showsAll && Number(card.dataset.step) !== current;
      }
      for (const link of all("[data-go]", root)) {
        link.setAttribute("aria-current", Number(link.dataset.go) === current);
      }
      root.querySelector("[data-key=a]")?.setAttribute("aria-pressed", showsAll);
      const chosen = root.querySelector(".rail [aria-current=true]");
      chosen?.parentNode.scrollTo(
        chosen.offsetLeft - chosen.parentNode.clientWidth / 2,
        chosen.offsetTop - chosen.parentNode.clientHeight / 2,
      );
    }

    function go(step) {
      current = step;
      draw();
      if (ownsPage) history.replaceState(null, "", `#step-${current}`);
      const card = root.querySelector(`[data-step="${current}"]`);
      if (showsAll) card.scrollIntoView({ block: "nearest" });
      else if (card.getBoundingClientRect().top < 0) root.querySelector(".controls").scrollIntoView();
    }

    function nextGuided() {
      const guided = numbers("[data-step]:has(.guidance)");
      go(guided.find((step) => step > current) ?? guided[0] ?? current);
    }

    function moveInList(by) {
      const rows = all("a.row", root);
      rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
    }

    const stepKeys = {
      ArrowRight: () => go(current + 1),
      ArrowLeft: () => go(current - 1),
      j: () => go(current + 1),
      k: () => go(current - 1),
      Home: () => go(1),
      End: () => go(lastStep()),
      g: nextGuided,
      a: () => {
        showsAll = !showsAll;
        draw();
      },
    };
    const listKeys = {
      j: () => moveInList(1),
      k: () => moveInList(-1),
      "/": () => root.querySelector("[type=search]")?.focus(),
    };

    (ownsPage ? document : root).addEventListener("keydown", (event) => {
      const action = (lastStep() ? stepKeys : listKeys)[event.key];
      const typing = event.target.matches("[type=search], select");
      if (!action || typing || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      event.stopPropagation();
      action();
    });
    root.addEventListener("click", ({ target }) => {
      const { key, go: step } = target.closest("[data-key], [data-go]")?.dataset ?? {};
      if (key) stepKeys[key]();
      if (step) go(Number(step));
    });
    root.addEventListener("change", ({ target }) => target.form?.submit());
    if (ownsPage) addEventListener("hashchange", () => stepInAddress() && go(stepInAddress()));

    async function refresh(region) {
      const headers = region.dataset.tag ? { "If-None-Match": region.dataset.tag } : {};
      const response = await fetch(location.pathname + location.search, { headers });
      if (response.status !== 200) return;
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const fresh = page.querySelector("[data-follow]");
      Object.assign(region.dataset, fresh.dataset);
      if (fresh.isEqualNode(region)) return;
      const wasAtEnd = current >= lastStep();
      const opened = new Set(all("details[open]", region).map(detailsName));
      const focused = document.activeElement.getAttribute("href");
      region.replaceChildren(...fresh.childNodes);
      for (const details of all("details", region)) details.open = opened.has(detailsName(details));
      all("a.row", region).find((row) => row.getAttribute("href") === focused)?.focus();
      if (wasAtEnd) current = lastStep();
      draw();
    }

    async function follow(region) {
      for (;;) {
        await new Promise((resume) => setTimeout(resume, Number(region.dataset.follow)));
        // A failed request means that the server is stopped; it may come back.
        if (!document.hidden) await refresh(region).catch(() => {});
      }
    }

    if (root.querySelector(".outcome .going") && !stepInAddress()) current = lastStep();
    draw();
    all("[data-follow]", root).forEach(follow);
  }

  const detailsName = (details) =>
    `${details.closest("[data-step]")?.dataset.step} ${details.firstElementChild.textContent}`;

  all(".expseek:not([data-started])", document).forEach(start);
})();
