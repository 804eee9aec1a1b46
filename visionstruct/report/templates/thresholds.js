// Finds each class's threshold for a wanted precision or recall.

function showThresholds() {
  const measure = element("measure").value;
  const wanted = Math.min(Math.max(element("wanted").valueAsNumber / 100 || 0, 0), 1);
  const percent = (share) => `${(Math.floor(1000 * share + 1e-6) / 10).toFixed(1)}%`;
  const whole = (count) => count.toLocaleString("en");
  const inWords = (hits, [total, low, high]) => [
    `${percent(hits / total)} (${whole(hits)} of ${whole(total)})`,
    `${percent(low)} to ${percent(high)}`,
  ];
  for (const row of element("thresholds").querySelectorAll("[data-points]")) {
    // By rising recall. A measure is [total, the ends of its interval, the most to offer].
    const points = JSON.parse(row.dataset.points);
    if (measure === "precision") points.reverse();
    const offers = points.filter((one) => one[measure][3] >= wanted - 1e-9);
    const bound = Math.min(wanted, Math.max(...offers.map((one) => one[measure][1])));
    const offered = offers.find((one) => one[measure][1] >= bound);
    const point = offered ?? points.find((one) => one.hits / one[measure][0] >= wanted - 1e-9);
    const texts = point
      ? [
          offered?.threshold ?? `too few ${measure === "precision" ? "boxes" : "objects"} to tell`,
          ...inWords(point.hits, point.precision),
          ...inWords(point.hits, point.recall),
          offered ? `--threshold ${offered.threshold}` : "",
        ]
      : ["not reached", "–", "", "–", "", ""];
    row.querySelectorAll("output").forEach((cell, k) => (cell.value = texts[k]));
  }
  for (const flag of document.querySelectorAll(".wanted-flag")) {
    flag.textContent = `--${measure} ${Number(wanted.toFixed(4))}`;
  }
}

if (element("thresholds")) {
  element("thresholds").addEventListener("input", showThresholds);
  addEventListener("pageshow", showThresholds);
  showThresholds();
}
