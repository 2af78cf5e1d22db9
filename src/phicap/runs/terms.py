"""The terms that a run inherits from its data, and from the runs that it was fine-tuned from."""

from pathlib import Path

from phicap.runs.folder import RunFolder

TERMS = {
    "everyday": (
        "It derives from phicap's `everyday`, which was made from COCO and Flickr8k. Its noun "
        "bank is from WordNet 3.0, © 2006 Princeton University."
    ),
    "coco": (
        "COCO's captions are under CC BY 4.0 (Lin et al., ECCV 2014; Chen et al., 2015). Its "
        "photos keep their owners' licences, many of which are non-commercial."
    ),
    "flickr8k": (
        "Flickr8k is for non-commercial research (Hodosh, Young and Hockenmaier, JAIR 47, 2013)."
    ),
    "flickr30k": "Flickr30k is for non-commercial research (Young et al., TACL 2, 2014).",
}
OF_SHIPPED = {"everyday": ("everyday", "coco", "flickr8k"), "bundled": ("flickr8k",)}


def terms_of(run: RunFolder) -> list[str]:
    """Returns the keys of `TERMS` that apply to a run."""
    names: set[str] = set()
    seen: set[Path] = set()
    lineage = [run]
    for folder in lineage:
        seen.add(folder.path.resolve())
        names.update(folder.record().get("terms", ()))
        for member in folder.members():
            config = member.config()
            parent = str(config["init_from"] or "")
            names.update([config["data"]["name"], *OF_SHIPPED.get(parent, ())])
            # Not every stored run has recorded its parent's terms, so the parent is asked too.
            if parent and RunFolder(Path(parent)).started and Path(parent).resolve() not in seen:
                lineage.append(RunFolder(Path(parent)))
    return [name for name in TERMS if name in names]
