import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

import org.json.simple.JSONValue;

import edu.anu.spice.SceneGraph;
import edu.anu.spice.SpiceParser;
import edu.anu.spice.SpiceStats;
import edu.anu.spice.TupleFilter;

/**
 * Scores in.json with SPICE's own parser and matcher, and parses no text twice.
 *
 * It reads the tuples of texts that were parsed before from tuples.json, and writes all tuples back
 * there. The scores go to out.json. SPICE's own main class needs a JavaScript engine, which Java
 * lacks since version 15, and its own cache needs a native library and a local disk.
 */
@SuppressWarnings("unchecked")
public class CachedSpice {
    private static final boolean WITH_SYNONYMS = true;
    private static final Map<String, TupleFilter> KINDS = Map.of(
        "Object", TupleFilter.objectFilter,
        "Relation", TupleFilter.relationFilter,
        "Attribute", TupleFilter.attributeFilter,
        "Size", TupleFilter.sizeFilter,
        "Color", TupleFilter.colorFilter,
        "Cardinality", TupleFilter.cardinalityFilter);

    public static void main(String[] arguments) throws Exception {
        List<Map<String, Object>> images = read("in.json");
        Parser parser = new Parser(read("tuples.json"));

        // The parser is quickest when it gets all texts at once.
        List<String> texts = new ArrayList<>();
        for (Map<String, Object> image : images) {
            texts.addAll((List<String>) image.get("refs"));
            texts.add((String) image.get("test"));
        }
        parser.loadTuples(texts);

        SpiceStats scores = new SpiceStats(new HashMap<>(KINDS), false);
        for (Map<String, Object> image : images) {
            SceneGraph caption = parser.graph(List.of((String) image.get("test")));
            SceneGraph references = parser.graph((List<String>) image.get("refs"));
            scores.score(image.get("image_id"), caption, references, WITH_SYNONYMS);
        }
        Files.writeString(Path.of("tuples.json"), JSONValue.toJSONString(parser.known));
        Files.writeString(Path.of("out.json"), scores.toJSONString());
    }

    private static class Parser extends SpiceParser {
        final Map<String, ArrayList<ArrayList<String>>> known;

        Parser(Map<String, ArrayList<ArrayList<String>>> known) {
            super(null, Runtime.getRuntime().availableProcessors(), WITH_SYNONYMS);
            this.known = known;
        }

        @Override
        protected Map<String, ArrayList<ArrayList<String>>> loadTuples(List<String> texts) {
            List<String> unknown = texts.stream()
                .filter(text -> !known.containsKey(text))
                .distinct()
                .collect(Collectors.toList());
            if (!unknown.isEmpty()) {
                known.putAll(generateTuples(unknown));
            }
            return known;
        }

        SceneGraph graph(List<String> texts) {
            return parseCaptions(texts, List.of(texts.size())).get(0);
        }
    }

    private static <T> T read(String name) throws Exception {
        return (T) JSONValue.parseWithException(Files.readString(Path.of(name)));
    }
}
