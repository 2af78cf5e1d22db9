import java.lang.reflect.Constructor;
import java.nio.file.Files;
import java.nio.file.Path;

import edu.anu.spice.SpiceArguments;
import edu.anu.spice.SpiceScorer;

/**
 * Runs SPICE on its usual arguments, and writes the file that -out names. SPICE itself indents
 * that file with a JavaScript engine, which Java no longer has since version 15.
 */
public class SpiceToJson {
    public static void main(String[] words) throws Exception {
        SpiceArguments arguments = hidden(SpiceArguments.class, String[].class).newInstance((Object) words);
        Path output = Path.of(arguments.outputPath);
        arguments.outputPath = null;
        SpiceScorer scorer = hidden(SpiceScorer.class).newInstance();
        scorer.scoreBatch(arguments);
        Files.writeString(output, scorer.stats.toJSONString());
    }

    private static <T> Constructor<T> hidden(Class<T> type, Class<?>... parameters) throws Exception {
        Constructor<T> constructor = type.getDeclaredConstructor(parameters);
        constructor.setAccessible(true);
        return constructor;
    }
}
