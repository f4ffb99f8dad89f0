"""Small files of each format, written as their own tools write them."""

import json
from itertools import starmap

SQUARE = [[10, 10], [30, 10], [30, 30], [10, 30]]
HOLE = [[15, 15], [15, 20], [20, 20], [20, 15]]
BOW_TIE = [[0, 0], [10, 10], [10, 0], [0, 10]]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content)
    path.write_text(text, encoding="utf-8")
    return path


def drawn(points, label="cell", shape_type="polygon", **more):
    return {"label": label, "points": points, "shape_type": shape_type, **more}


def labelme(*shapes, **more):
    size = {"imageHeight": 40, "imageWidth": 50}
    return {"shapes": shapes, "imagePath": "a.png", "imageData": None, **size, **more}


def polygon(*rings):
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


def asap(*shapes):
    def entry(kind, points):
        places = (f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(points))
        return (
            f'<Annotation Name="A" Type="{kind}" PartOfGroup="tumour" Own="kept">'
            f"<Coordinates>{''.join(places)}</Coordinates></Annotation>"
        )

    entries = "".join(entry(*shape) for shape in shapes)
    return f"<ASAP_Annotations><Annotations>{entries}</Annotations></ASAP_Annotations>"


def aperio(*layers):
    def region(kind, negative, points):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
        return (
            f'<Region Type="{kind}" NegativeROA="{negative}" Own="kept">'
            f"<Vertices>{vertices}</Vertices></Region>"
        )

    entries = (
        f'<Annotation Id="{n}"><Regions>{"".join(starmap(region, drawn))}</Regions></Annotation>'
        for n, drawn in enumerate(layers, 1)
    )
    return f'<Annotations MicronsPerPixel="0.5">{"".join(entries)}</Annotations>'


def coco(*file_names):
    """One square on each image."""
    ring = [value for vertex in SQUARE for value in vertex]
    return {
        "images": [
            {"id": n, "file_name": name, "height": 40, "width": 50}
            for n, name in enumerate(file_names)
        ],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 7, "segmentation": [ring], "own": "kept"}
            for n in range(len(file_names))
        ],
        "categories": [{"id": 7, "name": "cell"}],
    }
