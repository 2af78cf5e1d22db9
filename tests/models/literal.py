"""The paper's equations, read literally: one caption, one step and one gate at a time."""

import math

import torch

from phicap.text.vocabulary import END


def hidden_states(decoder, image, inputs):
    """Equations 1 to 7, and 10. Returns h for t = 0 … L."""
    lstm = decoder.lstm
    every_step = decoder.context(image) if decoder.context else 0
    h = c = torch.zeros(lstm.hidden_size)
    states = []
    for x in [decoder.image(image), *(x + every_step for x in [decoder.start, *inputs])]:
        gates = lstm.weight_ih_l0 @ x + lstm.weight_hh_l0 @ h + lstm.bias_ih_l0 + lstm.bias_hh_l0
        i, f, u, o = gates.chunk(4)
        c = i.sigmoid() * u.tanh() + f.sigmoid() * c
        h = o.sigmoid() * c.tanh()
        states.append(h)
    return states[1:]


def log2_probs(decoder, states, targets):
    """Equation 8."""
    pairs = zip(states, [*targets, END], strict=True)
    return [decoder.output(h).softmax(0)[target].log() / math.log(2) for h, target in pairs]


def read_words(decoder, image, words):
    states = hidden_states(decoder, image, [decoder.embedding.weight[word] for word in words])
    return log2_probs(decoder, states, words), states[-1]


def read_caption(model, image, units):
    """The log₂ probability of each of the M tokens, and the indicator's output at each step."""
    terms, inputs = [], []
    for unit in units:
        if len(unit) > 1:
            phrase_terms, z = read_words(model.phrase_decoder, image, unit)  # equation 9
            terms += phrase_terms
            inputs.append(z)
        else:
            inputs.append(model.sentence_decoder.embedding.weight[unit[0]])
    states = hidden_states(model.sentence_decoder, image, inputs)
    terms += log2_probs(model.sentence_decoder, states, [unit[-1] for unit in units])  # 11
    outputs = [h @ model.indicator.weight[0] for h in states]
    if model.word_indicator:
        for step, word in enumerate([unit[-1] for unit in units] + [END]):
            query = model.word_indicator(states[step])
            embedding = model.sentence_decoder.embedding.weight[word]
            outputs[step] = outputs[step] + query @ embedding / math.sqrt(len(query))
    return terms, outputs


def kinds(units, outputs):
    """The word indicator's log₂ probability of each unit's being a phrase or a word."""
    wanted = [len(unit) > 1 for unit in units] + [False]
    pairs = zip(wanted, outputs, strict=True)
    return [(x if is_phrase else -x).sigmoid().log2() for is_phrase, x in pairs]


def cost(model, images, captions, weight_decay=0.0):
    """Equations 12 to 14."""
    total, tokens = 0, 0
    for image, units in zip(images, captions, strict=True):
        terms, outputs = read_caption(model, image, units)
        m = len(units) + 1 + sum(len(unit) + 1 for unit in units if len(unit) > 1)
        log2_perplexity = -sum(terms) / m
        ys = [+1 if len(unit) > 1 else -1 for unit in units] + [-1]
        indication = 0
        for y, output in zip(ys, outputs, strict=True):
            kappa = len(ys) / len(set(ys)) / ys.count(y)
            indication += kappa * (1 - y * output).clamp(min=0)
        if model.word_indicator:
            indication = -sum(kinds(units, outputs))
        total += m * log2_perplexity + indication
        tokens += m
    return total / tokens + weight_decay * sum(w.square().sum() for w in model.parameters())
