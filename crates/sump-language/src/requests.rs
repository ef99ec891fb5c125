//! Splits a sentence into its requests, and completes each from the one before it.
//!
//! What a request leaves out is put back as words, and the longer request is then matched like
//! any other. So "turn it off" passes the same checks as "turn the kitchen lights off".

use std::ops::Range;

use crate::matcher::{Match, Matcher, Reason, Understanding, judge, matched, refusal};
use crate::parameter::{Kind, spelled};
use crate::reading::Reading;
use crate::sentence::{Role, Sentence, Token};
use crate::{pointing, terms, words};

/// The most characters that a sentence may have.
pub const MAX_SENTENCE: usize = 2000;
/// The most things that one sentence may ask for.
const MAX_REQUESTS: usize = 12;

/// What each request of the sentence comes to, in order. There is at least one. `previous` is the
/// last call of the conversation.
pub fn understand(matcher: &Matcher, text: &str, previous: Option<&Match>) -> Vec<Understanding> {
    if text.chars().nth(MAX_SENTENCE).is_some() {
        return vec![Understanding::Nothing];
    }
    let sentence = matcher.read(text);
    let readings = matcher.ranked(&sentence);
    let best = readings.first();
    let clauses = clauses(&sentence, best);
    if clauses.len() > MAX_REQUESTS {
        return vec![Understanding::Nothing];
    }
    let is_example = best.is_some_and(|it| it.example.or(it.pattern).is_some());
    if clauses.len() < 2 || is_example {
        return vec![one(matcher, &sentence, &readings, previous)];
    }
    // A comma often parts no two requests: "in the kitchen, turn off the lights".
    let has_verb = |range: &&Range<usize>| sentence.tokens[(*range).clone()].iter().any(is_verb);
    let between = clauses.windows(2).flat_map(|pair| pair[0].end..pair[1].start);
    let is_joined = between.into_iter().any(|at| sentence.tokens[at].role == Role::Connector);
    let whole = judge(&readings);
    if !is_joined && clauses.iter().filter(has_verb).count() < 2 && is_sure(&whole) {
        return vec![whole];
    }
    let texts: Vec<String> = clauses.iter().map(|it| sentence.quote(it.clone()).into()).collect();
    // The mark at the end of "TV on and lights off?" is for both.
    let last = &sentence.tokens[clauses[clauses.len() - 1].clone()];
    let is_marked = sentence.is_question(|at| sentence.tokens[at].role != Role::Question);
    let all_ask = is_marked && !last.iter().any(|token| token.role == Role::Question);
    let shared = with_shared_words(matcher, &sentence, &clauses);
    let shared = shared.map(|texts| in_order(matcher, &texts, all_ask, previous));
    shared
        .filter(|all| all.iter().all(is_sure))
        .unwrap_or_else(|| in_order(matcher, &texts, all_ask, previous))
}

fn is_sure(understanding: &Understanding) -> bool {
    matches!(understanding, Understanding::Sure(_))
}

fn is_verb(token: &Token) -> bool {
    token.is_action() || token.is_weak() || token.role == Role::Question
}

/// The parts between the commas and "and"s that are in no argument of the best reading.
fn clauses(sentence: &Sentence<'_>, best: Option<&Reading<'_>>) -> Vec<Range<usize>> {
    let tokens = &sentence.tokens;
    let is_break = |at: &usize| {
        matches!(tokens[*at].role, Role::Connector | Role::Pause)
            && best.is_none_or(|best| best.filling.used[*at].is_none())
    };
    let mut clauses = Vec::new();
    let mut start = 0;
    for end in (0..tokens.len()).filter(is_break).chain([tokens.len()]) {
        if !tokens[start..end].iter().all(Token::is_padding) {
            clauses.push(start..end);
        }
        start = end + 1;
    }
    clauses
}

/// Makes "dim the kitchen lights" and "dim the hall lights" of "dim the kitchen and hall lights".
fn with_shared_words(
    matcher: &Matcher,
    sentence: &Sentence<'_>,
    clauses: &[Range<usize>],
) -> Option<Vec<String>> {
    let (first, last) = (clauses.first()?, clauses.last()?);
    let spans: Vec<_> = sentence.spans().collect();
    let tokens = &sentence.tokens;
    let is_lead = |range: Range<usize>| {
        tokens[range].iter().all(|it| it.is_padding() || it.role == Role::Preposition)
    };
    let parameters = matcher.candidates(sentence).into_iter().flat_map(|it| matcher.parameters(it));
    let values = parameters.filter(|it| !it.is_setting).find_map(|parameter| {
        let value = |clause: &Range<usize>| {
            let fits = |(span, key): &&(Range<usize>, String)| {
                (clause.start <= span.start && span.end <= clause.end)
                    && (clause == first || is_lead(clause.start..span.start))
                    && (clause == last || span.end == clause.end)
                    && parameter.choice_named(key).is_some()
            };
            spans.iter().find(fits).map(|it| it.0.clone())
        };
        clauses.iter().map(value).collect::<Option<Vec<_>>>()
    })?;
    let before = sentence.quote(first.start..values.first()?.start);
    let after = sentence.quote(values.last()?.end..last.end);
    Some(values.into_iter().map(|it| format!("{before} {} {after}", sentence.quote(it))).collect())
}

fn in_order(
    matcher: &Matcher,
    texts: &[String],
    mut asks: bool,
    previous: Option<&Match>,
) -> Vec<Understanding> {
    let mut all: Vec<Understanding> = Vec::new();
    for text in texts {
        // In "is the TV on and the light off", the second half asks too.
        let mut sentence = matcher.read(text);
        asks |= sentence.is_question(|_| true);
        sentence.continues = !all.is_empty();
        sentence.asks = asks;
        let previous = match all.last() {
            Some(Understanding::Sure(call)) => Some(call),
            Some(_) => None,
            None => previous,
        };
        all.push(one(matcher, &sentence, &matcher.ranked(&sentence), previous));
    }
    all
}

fn one(
    matcher: &Matcher,
    sentence: &Sentence<'_>,
    readings: &[Reading<'_>],
    previous: Option<&Match>,
) -> Understanding {
    let alone = judge(readings);
    let Some(previous) = previous else { return alone };
    let tokens = &sentence.tokens;
    let again = |text: String| {
        let mut longer = matcher.read(&text);
        longer.asks = sentence.asks;
        judge(&matcher.ranked(&longer))
    };
    let words = sentence.text.trim_end_matches(['?', '.', '!', ' ']);
    let continues =
        sentence.continues || tokens.first().is_some_and(|it| it.role == Role::Connector);
    if continues && !tokens.iter().any(is_verb) {
        let is_example = readings.first().is_some_and(|it| it.example.is_some());
        if is_example {
            return alone;
        }
        return follow_up(matcher, words, sentence.asks, previous).unwrap_or_else(|| {
            let completed = again(format!("{} {words}", previous.verbs));
            // "And volume 20" needs no verb, but "and the lights" does.
            let sets = readings.first().is_some_and(Reading::has_setting);
            if sets && is_sure(&alone) { alone } else { completed }
        });
    }
    let best = readings.first();
    let mark = &sentence.text[words.len()..];
    if let Some(pointed) = best.and_then(pointing::find) {
        // "That light" is not the fan that the last call was for.
        let object = object(matcher, previous);
        let server = words::spaced(&matcher.tools()[previous.tool].server);
        let known = matcher.language.terms_of(&format!("{object}, {server}"));
        let is_same = pointed.noun.terms.iter().any(|term| {
            terms::stands_for(term)
                .chain([term.as_str()])
                .any(|it| known.iter().any(|own| own == it))
        });
        let completed = is_same.then(|| again(format!("{words}, {object}{mark}")));
        return completed.filter(is_sure).unwrap_or(alone);
    }
    let is_value =
        |at: usize| best.is_some_and(|it| it.filling.used[at].is_some_and(|it| it.is_setting));
    let is_noun = |(at, it): (usize, &Token)| {
        matches!(it.role, Role::Content | Role::Literal) && !is_verb(it) && !is_value(at)
    };
    let needs_object = |it: &Token| {
        it.role == Role::Pronoun
            || it.is_direction()
            || (it.is_action() && terms::is_transitive(&it.terms[0]))
    };
    if tokens.iter().enumerate().any(is_noun) || !tokens.iter().any(needs_object) {
        return alone;
    }
    match (again(format!("{words}, {}{mark}", object(matcher, previous))), alone) {
        // "Louder" after a request for the lights is not about the lights.
        (Understanding::Unknown { .. } | Understanding::Nothing, Understanding::Sure(call)) => {
            let is_own = matcher.tools()[call.tool].server == matcher.tools()[previous.tool].server;
            let points_back = is_own || tokens.iter().any(|it| it.role == Role::Pronoun);
            if points_back { Understanding::Unsure(vec![call]) } else { Understanding::Sure(call) }
        }
        (completed, _) => completed,
    }
}

/// The words for what a call acted on.
fn object(matcher: &Matcher, call: &Match) -> String {
    let targets = matcher.parameters(call.tool).iter().filter(|it| !it.is_setting);
    let target = |parameter: &crate::parameter::Parameter| {
        let value = spelled(call.arguments.get(&parameter.name)?);
        Some(if parameter.kind == Kind::Choice { value } else { format!("“{value}”") })
    };
    let mut words: Vec<String> = targets.filter_map(target).collect();
    if !call.nouns.is_empty() {
        words.push(call.nouns.clone());
    } else if matcher.tools().iter().any(|it| it.server != matcher.tools()[call.tool].server) {
        words.push(words::spaced(&matcher.tools()[call.tool].server));
    }
    words.join(" ")
}

/// "And the kitchen?" is the last call again, with another room.
fn follow_up(
    matcher: &Matcher,
    words: &str,
    asks: bool,
    previous: &Match,
) -> Option<Understanding> {
    let mut sentence = matcher.read(words);
    sentence.asks = asks;
    let reading = matcher.readings(&sentence, &[previous.tool]).pop()?;
    let given = &reading.filling.arguments;
    if !reading.unexplained.is_empty() || given.is_empty() {
        return None;
    }
    if let Some(refusal) = refusal(&reading) {
        return Some(refusal);
    }
    let mut call = Match { reason: Reason::FollowUp, ..previous.clone() };
    // After a device, a room replaces the device; a required target, such as a file, stays.
    let parameters = matcher.parameters(previous.tool);
    if parameters.iter().any(|it| !it.is_setting && given.contains_key(&it.name)) {
        for parameter in parameters.iter().filter(|it| !it.is_setting && !it.is_required) {
            call.arguments.remove(&parameter.name);
        }
    }
    call.arguments.extend(matched(&reading).arguments);
    Some(Understanding::Sure(call))
}
