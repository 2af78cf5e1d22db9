package edu.anu.spice;

import java.net.URL;
import java.util.*;

import edu.cmu.meteor.aligner.SynonymDictionary;
import edu.cmu.meteor.util.Constants;

/**
 * Stands in for the one class of SPICE that needs CoreNLP's models. A caption spells its tuples
 * out, with "and" between them: "dog and dog red and dog ball chase".
 */
public class SpiceParser {
    private final SynonymDictionary synonyms;

    public SpiceParser(String cache, int threads, Boolean merge) throws Exception {
        String stem = Constants.DEFAULT_SYN_DIR_URL + "/english.";
        synonyms = new SynonymDictionary(
            new URL(stem + "exceptions"), new URL(stem + "synsets"), new URL(stem + "relations"));
    }

    public List<SceneGraph> parseCaptions(List<String> captions) {
        return parseCaptions(captions, Collections.nCopies(captions.size(), 1));
    }

    public List<SceneGraph> parseCaptions(List<String> captions, List<Integer> counts) {
        List<SceneGraph> graphs = new ArrayList<>();
        Iterator<String> next = captions.iterator();
        for (int count : counts) {
            SceneGraph graph = new SceneGraph(synonyms, true);
            for (int n = 0; n < count; n++) {
                for (String tuple : next.next().split(" and ")) {
                    graph.addTuple(new ArrayList<>(Arrays.asList(tuple.split(" "))));
                }
            }
            graphs.add(graph);
        }
        return graphs;
    }
}
