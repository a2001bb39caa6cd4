//! Answers typed questions about a text from a model's logits, without drawing a token.
//!
//! Each option's own text is scored as the beginning of the reply, and so is the same option after an
//! empty text. The difference is the *evidence* for the option: what is left once its length and the
//! commonness of its words are divided out. The options are not shown, or only in sorted order, so their
//! order cannot matter. docs/decisions.md compares this with other methods.
//!
//! A [`Deciding`] does no I/O. It hands out prompts, and a session scores the options after each.

mod calibration;
mod question;

use std::collections::{HashMap, VecDeque};

use calibration::Calibration;
use question::fault;
pub(crate) use question::{CheckedQuestion, Kind};

use crate::decode::Score;
use crate::error::{Code, Result};
use crate::json::Json;

const MAX_QUESTIONS: usize = 64;
/// A longer list would leave little of an encoder's context to the text.
const MOST_LISTED: usize = 32;
const MAX_PRIORS: usize = 1024;
/// Stands for the log-probability of what a model rules out, so that differences stay finite.
const LEAST_LOGPROB: f64 = -1e4;

/// How a model takes a question.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Chat,
    /// As text, with a reply of its own.
    Encoder,
    /// As text that it goes on with.
    Completion,
}

/// For each question that a session has been asked, each option's log-probability after an empty
/// text. The key also holds the options that change a prompt.
#[derive(Default)]
pub(crate) struct Priors(HashMap<String, HashMap<String, f64>>);

/// One scoring that a session must run, without an end token after the options.
pub(crate) struct Job {
    /// Text, or a list of messages.
    pub prompt: Json,
    /// The same with another question. What the two share is worth keeping in the cache.
    pub sibling: Json,
    pub options: Vec<String>,
}

/// One question's answer.
pub(crate) struct Verdict {
    pub probabilities: Vec<f64>,
    pub coverage: f64,
    /// The index of the likeliest option.
    pub best: usize,
}

impl Verdict {
    pub fn expected_index(&self) -> f64 {
        self.probabilities.iter().enumerate().map(|(index, chance)| index as f64 * chance).sum()
    }
}

pub(crate) struct Deciding {
    manner: Manner,
    /// Stands for the session's options that change a prompt.
    setting: String,
    pub questions: Vec<(String, CheckedQuestion)>,
    texts: Vec<Json>,
    /// Under `calibrate`, the right option for each text.
    labels: Vec<usize>,
    /// The scorings that are left: a question, and a text or else the empty one.
    pending: VecDeque<(usize, Option<usize>)>,
    /// For each question, its options' log-probabilities after the empty text.
    priors: Vec<Vec<f64>>,
    /// The same after each text, for each question in turn.
    logprobs: Vec<Vec<f64>>,
}

fn read_text(text: &Json, place: &str) -> Result<Json> {
    match text {
        Json::Text(_) => Ok(text.clone()),
        Json::List(messages) if matches!(messages.first(), Some(Json::Object(_))) => {
            Ok(text.clone())
        }
        _ => Err(fault(
            Code::InvalidType,
            place,
            &format!(" must be text or messages, got {}", text.quoted()),
        )),
    }
}

fn user_message(content: Json) -> Json {
    Json::object([("role", Json::text("user")), ("content", content)])
}

/// The log-probability that a reply begins with each option, and with no longer one.
fn exclusive_logprobs(scores: &[Score]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].tokens.cmp(&scores[a].tokens));
    let mut logprobs: Vec<f64> =
        scores.iter().map(|score| score.logprob.max(LEAST_LOGPROB)).collect();
    // In this order, an option comes after all those that begin with it.
    for (place, &option) in order.iter().enumerate() {
        let tokens = &scores[option].tokens;
        let longer = order[..place].iter().filter(|&&other| {
            scores[other].tokens.len() > tokens.len() && scores[other].tokens.starts_with(tokens)
        });
        let taken: f64 = longer.map(|&other| libm::exp(logprobs[other] - logprobs[option])).sum();
        logprobs[option] += libm::log((1.0 - taken).max(1e-9));
    }
    logprobs
}

impl Deciding {
    /// Asks each of `questions`, which is an object, about one text.
    pub fn of_questions(text: &Json, questions: &Json) -> Result<Self> {
        let count = questions.members().len();
        if !(1..=MAX_QUESTIONS).contains(&count) {
            let code = if count == 0 { Code::InvalidType } else { Code::LimitExceeded };
            let got = if count == 0 { questions.quoted() } else { count.to_string() };
            return Err(fault(
                code,
                "questions",
                &format!(" must be an object of 1 to {MAX_QUESTIONS} questions, got {got}"),
            ));
        }
        let read = |(name, json): &(String, Json)| {
            Ok((name.clone(), CheckedQuestion::read(json, &format!("questions.{name}"))?))
        };
        Ok(Self::new(
            questions.members().iter().map(read).collect::<Result<_>>()?,
            vec![read_text(text, "text")?],
            Vec::new(),
        ))
    }

    /// Asks one question about each of `examples`, which are objects of a `text` and a `value`.
    pub fn of_examples(question: &Json, examples: &Json) -> Result<Self> {
        // A calibration that is about to be replaced need not fit the options.
        let members = question.members().iter().filter(|member| member.0 != "calibration");
        let question =
            CheckedQuestion::read(&Json::Object(members.cloned().collect()), "question")?;
        if !matches!(examples, Json::List(list) if list.len() >= 2) {
            let rest = format!(
                " must be a list of at least 2 of {{ text, value }}, got {}",
                examples.quoted()
            );
            return Err(fault(Code::InvalidType, "examples", &rest));
        }
        let read = |(index, example): (usize, &Json)| {
            let (place, member) =
                (format!("examples[{index}]"), |name| example.get(name).unwrap_or(&Json::Null));
            Ok((
                read_text(member("text"), &format!("{place}.text"))?,
                question.label(member("value"), &place)?,
            ))
        };
        let (texts, labels) =
            examples.items().iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(Self::new(vec![(String::new(), question)], texts, labels))
    }

    fn new(
        questions: Vec<(String, CheckedQuestion)>,
        texts: Vec<Json>,
        labels: Vec<usize>,
    ) -> Self {
        let (setting, pending, priors, logprobs) = Default::default();
        Self { manner: Manner::Chat, setting, questions, texts, labels, pending, priors, logprobs }
    }

    /// Plans the scorings. Those after the empty text come first, since they take the cache.
    pub fn start(
        &mut self,
        has_template: bool,
        has_encoder: bool,
        setting: String,
        known: &Priors,
    ) {
        self.manner = match (has_template, has_encoder) {
            (true, _) => Manner::Chat,
            (false, true) => Manner::Encoder,
            (false, false) => Manner::Completion,
        };
        self.setting = setting;
        for (index, (_, question)) in self.questions.iter().enumerate() {
            let prior = known.0.get(&self.key(index)).and_then(|all| {
                question
                    .options
                    .iter()
                    .map(|option| all.get(option).copied())
                    .collect::<Option<Vec<f64>>>()
            });
            self.pending.extend(prior.is_none().then_some((index, None)));
            self.priors.push(prior.unwrap_or_default());
        }
        for text in 0..self.texts.len() {
            self.pending.extend((0..self.questions.len()).map(|question| (question, Some(text))));
        }
    }

    fn key(&self, question: usize) -> String {
        let CheckedQuestion { text, options, .. } = &self.questions[question].1;
        let mut options: Vec<&String> = options.iter().collect();
        options.sort();
        format!("{:?}", (&self.setting, text, options))
    }

    fn prompt(&self, text: &Json, question: &str) -> Json {
        let asked = format!("\n\n{question}");
        let mut messages = match (text, self.manner) {
            (Json::Text(text), Manner::Encoder) => return Json::Text(format!("{text}{asked}")),
            (Json::Text(text), Manner::Completion) => {
                return Json::Text(format!("{text}{asked}\nAnswer:"));
            }
            (Json::Text(_), Manner::Chat) => vec![user_message(text.clone())],
            _ => text.items().to_vec(),
        };
        let part =
            |text: &str| Json::object([("type", Json::text("text")), ("text", Json::text(text))]);
        let content = match messages.pop_if(|last| last.get("role") == Some(&Json::text("user"))) {
            Some(last) => match last.get("content").unwrap_or(&Json::Null) {
                Json::Text(text) => Json::Text(format!("{text}{asked}")),
                parts => Json::List([parts.items(), &[part(&asked)]].concat()),
            },
            None => Json::text(question),
        };
        messages.push(user_message(content));
        Json::List(messages)
    }

    /// The question as it is put. A list of the options helps the encoder-decoder models, which were
    /// tuned on such lists, and makes a small chat model much worse.
    fn wording(&self, CheckedQuestion { text, options, .. }: &CheckedQuestion) -> String {
        if self.manner != Manner::Encoder || options.len() > MOST_LISTED {
            return text.clone();
        }
        let mut lines: Vec<String> = options.iter().map(|option| format!("\n- {option}")).collect();
        lines.sort();
        format!("{text}\nOPTIONS:{}", lines.concat())
    }

    pub fn next_job(&self) -> Option<Job> {
        let &(question, text) = self.pending.front()?;
        let (question, empty) = (&self.questions[question].1, Json::text(""));
        let text = text.map_or(&empty, |text| &self.texts[text]);
        let space = if self.manner == Manner::Completion { " " } else { "" };
        Some(Job {
            prompt: self.prompt(text, &self.wording(question)),
            sibling: self.prompt(text, "1"),
            options: question
                .options
                .iter()
                .map(|option| format!("{space}{}", option.trim()))
                .collect(),
        })
    }

    /// Takes the scores of the job that `next_job` has given.
    pub fn scored(&mut self, scores: &[Score], known: &mut Priors) {
        let logprobs = exclusive_logprobs(scores);
        let Some((question, None)) = self.pending.pop_front() else {
            return self.logprobs.push(logprobs);
        };
        if known.0.len() == MAX_PRIORS {
            known.0.clear();
        }
        let options = self.questions[question].1.options.iter().cloned();
        known.0.insert(self.key(question), options.zip(logprobs.iter().copied()).collect());
        self.priors[question] = logprobs;
    }

    fn evidence(&self, scoring: usize) -> Vec<f64> {
        let prior = &self.priors[scoring % self.questions.len()];
        self.logprobs[scoring].iter().zip(prior).map(|(logprob, prior)| logprob - prior).collect()
    }

    /// Each question with its answer, once no job is left.
    pub fn verdicts(&self) -> impl Iterator<Item = (&str, &CheckedQuestion, Verdict)> {
        self.questions.iter().enumerate().map(|(index, (name, question))| {
            let probabilities = question.calibration.probabilities(&self.evidence(index));
            let by_chance = |&a: &usize, &b: &usize| {
                probabilities[a]
                    .total_cmp(&probabilities[b])
                    .then(question.options[b].cmp(&question.options[a]))
            };
            let best = (0..probabilities.len()).max_by(by_chance).unwrap_or_default();
            let coverage = self.logprobs[index]
                .iter()
                .map(|&logprob| libm::exp(logprob))
                .sum::<f64>()
                .min(1.0);
            (name.as_str(), question, Verdict { probabilities, coverage, best })
        })
    }

    /// The JSON of the calibration that fits the examples, once no job is left.
    pub fn calibration(&self) -> Json {
        let examples =
            self.labels.iter().enumerate().map(|(index, &label)| (self.evidence(index), label));
        Calibration::fit(&examples.collect::<Vec<_>>()).to_json(&self.questions[0].1.options)
    }
}
