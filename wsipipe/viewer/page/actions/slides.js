// Opens slides, and keeps what the page shows in step with the files on the server.

import { get, latestOnly } from "../api.js";
import { toast } from "../dom.js";
import { fitSlide, moveTo } from "../map/camera.js";
import { isScored, set, state, watch } from "../state.js";

const POLL_MS = 1500;
const SETTLE_MS = 150;
let wantedName = null;
let revision = null;
let figuresTimer;
let counting;

export const loadCohort = latestOnly(() => get("cohort"), (cohort) => set({ cohort }));

export const loadMarks = latestOnly(
  (name) => get("marks", { slide: name }),
  (marks, name) => name === state.slide.name && showMarks(marks),
);

function showMarks(marks) {
  if (JSON.stringify(marks) !== JSON.stringify(state.marks)) set({ marks });
}

/** `added` names a type that has no clicks yet. Types keep their order, and so their keys. */
export const loadTypes = latestOnly(
  (added) => get("types", { known: state.types.map(({ name }) => name), added }),
  (types) => set({ types }),
);

const legendFor = (slide) => get("legend", { slide, colour_by: state.colourBy, compartment: state.compartment });

/** The slide that is open, or is being opened. */
export const currentName = () => wantedName;

/** `view` is where to look. Without it, a newly opened slide is shown whole. */
export const openSlide = latestOnly(
  (name) => {
    wantedName = name;
    return Promise.all([get("slide", { slide: name }), get("marks", { slide: name }), legendFor(name)]);
  },
  ([slide, marks, legend], name, view) => {
    const isAnother = name !== state.slide?.name;
    if (isAnother) set({ figures: null, regionId: null, draft: [] });
    if (isAnother || slide.version !== state.slide.version) set({ nucleus: null, offered: false });
    set({ slide, marks, legend });
    if (isAnother) fitSlide({ glide: false });
    if (view) moveTo(view, { glide: false });
  },
);

const loadLegend = latestOnly(legendFor, (legend, name) => name === state.slide.name && set({ legend }));

/** Counting is slow, so a request that a newer one replaces is withdrawn. */
async function loadFigures(query) {
  counting?.abort();
  counting = new AbortController();
  const figures = await get("figures", query, { signal: counting.signal });
  if (query.slide === state.slide.name) set({ figures });
}

export async function reload() {
  await Promise.all([loadCohort(), loadTypes(), openSlide(wantedName)]);
}

/** Pick up what another tab, `classify` or `segment` has changed. */
async function poll() {
  if (!document.hidden && state.slide) {
    try {
      const [before, now] = [revision, await get("revision")];
      revision = now;
      if (before?.results !== now.results) await reload();
      else if (before.review !== now.review) await Promise.all([loadCohort(), loadTypes(), loadMarks(state.slide.name)]);
    } catch (error) {
      toast(error.message, { isError: true });
    }
  }
  setTimeout(poll, POLL_MS);
}

export async function startPolling() {
  revision = await get("revision");
  setTimeout(poll, POLL_MS);
}

let countedFor = null;

watch(["slide", "marks", "legend", "threshold", "compartment"], () => {
  const { slide, marks, threshold, compartment } = state;
  if (!slide) return;
  const query = { slide: slide.name, threshold: isScored() ? threshold : null, compartment };
  const inputs = JSON.stringify([query, slide.version, marks.regions_version]);
  if (inputs === countedFor) return;
  countedFor = inputs;
  clearTimeout(figuresTimer);
  if (slide.has_results) figuresTimer = setTimeout(() => loadFigures(query), SETTLE_MS);
  else set({ figures: null });
});

watch(["colourBy", "compartment"], () => state.slide && loadLegend(state.slide.name));
