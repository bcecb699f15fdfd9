//! Prepared statements, in the binary protocol and in SQL. They live in the session; a shard prepares its own
//! copy on whichever connection first runs one.

use std::sync::Arc;

use super::context::Needs;
use super::dispatch::SHAPED;
use super::names::{Renames, restore_column};
use super::{Request, Session};
use crate::catalog::HOME;
use crate::error::{Code, Error, Result};
use crate::planner::prototype;
use crate::settings::Settings;
use crate::shard::Prepared;
use crate::sql::{Literal, OwnedStatement, Placeholders, Span, Statement, Syntax, TokenKind};
use crate::value::{Charset, Decimal};
use crate::wire::binary::{Arguments, Bindings};
use crate::wire::{ColumnDefinition, Fields, Outcome};

/// MySQL's default `max_prepared_stmt_count`, here for each session.
const MAX_STATEMENTS: usize = 16_382;
/// The proxy reads these itself, and some have syntax that MySQL lacks. They are checked when they run.
const OWN: [&str; 14] = [
    "BEGIN",
    "START",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "RELEASE",
    "CREATE",
    "ALTER",
    "DROP",
    "SHOW",
    "EXPLAIN",
    "DESCRIBE",
    "DESC",
    "KILL",
];

pub(super) struct PreparedStatement {
    text: Arc<OwnedStatement>,
    described: Arc<Prepared>,
    bindings: Bindings,
    /// Its unqualified names stay in the database in which it was prepared.
    database: Option<String>,
    is_too_long: bool,
}

fn placeholders(statement: &Statement) -> usize {
    statement.tokens.iter().filter(|token| matches!(token.kind, TokenKind::Placeholder(_))).count()
}

fn unknown(name: impl std::fmt::Display, command: &str) -> Error {
    Error::new(
        Code::UNKNOWN_STATEMENT,
        format_args!("Unknown prepared statement handler ({name}) given to {command}"),
    )
}

/// Where MySQL expects a number, it reads a string parameter as one. A string literal would compare as a DOUBLE.
fn fit(value: &mut Literal, parameter: &ColumnDefinition) {
    if let Literal::Text(text) = value
        && parameter.value_type().kind.is_exact()
        && let Some(number) = Decimal::parse(text)
    {
        let whole = number.to_int().filter(|whole| number.scale() == 0 && i64::try_from(*whole).is_ok());
        *value = whole.map_or(Literal::Decimal(number), Literal::Int);
    }
}

fn check_count(count: usize) -> Result<()> {
    let message = "Can't create more than max_prepared_stmt_count statements (current value: 16382)";
    if count < MAX_STATEMENTS { Ok(()) } else { Err(Error::new(Code::TOO_MANY_STATEMENTS, message)) }
}

impl Session {
    pub(super) async fn prepare(&mut self, text: &[u8]) -> Result<()> {
        check_count(self.state.statements.len())?;
        let text = OwnedStatement::new(text.to_vec(), self.syntax)?;
        let described = self.describe(&text.get().without_terminator()).await?;
        self.state.statements_prepared = self.state.statements_prepared.wrapping_add(1);
        self.update_status();
        self.reply.prepared(self.state.statements_prepared, &described.parameters, &described.columns);
        let database = self.database().map(str::to_owned);
        let statement = PreparedStatement {
            text: Arc::new(text),
            described,
            bindings: Bindings::default(),
            database,
            is_too_long: false,
        };
        self.state.statements.insert(self.state.statements_prepared, statement);
        Ok(())
    }

    /// Has MySQL check a statement and describe it. Some drivers prepare for every query, so this is cached.
    async fn describe(&mut self, statement: &Statement<'_>) -> Result<Arc<Prepared>> {
        self.refresh_catalog();
        if statement.is_any(0, &OWN)
            && !(statement.is(0, "SHOW") && statement.is_any(1, &["WARNINGS", "ERRORS"]))
        {
            return Ok(Arc::new(Prepared {
                parameters: vec![self.text_column("?", 0); placeholders(statement)],
                columns: Vec::new(),
            }));
        }
        let key =
            [&self.catalog.version.to_le_bytes(), &self.outfit.settings.id().to_le_bytes(), statement.text]
                .concat();
        if let Some(described) = self.proxy.descriptions.get(&key) {
            return Ok(described);
        }
        if statement.is_any(0, &SHAPED) {
            crate::sql::parse::check_depth(statement)?;
        }
        self.outfit.extras.clear();
        let (text, substituted) = self.substitute(statement, &Needs::of(statement, self.database())?).await?;
        let text = text.get();
        let on_prototypes = self.names_spread_table(&text) || prototype::has_full_join(&text);
        let edits = if on_prototypes { prototype::edits(&text, &self.catalog) } else { Vec::new() };
        let outfit = self.outfit.changed(|settings| {
            if on_prototypes { prototype::settings(settings, &self.catalog) } else { settings }
        });
        let mut described = self.proxy.meta.cluster[HOME]
            .scratch(&outfit)
            .await?
            .describe(&text.spliced(&edits, Placeholders::Keep))
            .await?;
        let renames = Renames::of(&text, &edits);
        described.columns.iter_mut().for_each(|column| {
            restore_column(column, [&renames, &substituted], &self.catalog, self.syntax.charset)
        });
        Ok(self.proxy.descriptions.insert(&key, described))
    }

    fn find_prepared(&mut self, fields: &mut Fields, command: &str) -> Result<&mut PreparedStatement> {
        let id = fields.int(4).ok_or_else(Error::malformed_packet)? as u32;
        self.state.statements.get_mut(&id).ok_or_else(|| unknown(id, command))
    }

    pub(super) async fn execute_prepared(
        &mut self,
        mut fields: Fields<'_>,
        arguments: &mut Arguments,
    ) -> Result<()> {
        let settings = self.outfit.settings.clone();
        let prepared = self.find_prepared(&mut fields, "mysqld_stmt_execute")?;
        // A cursor is not opened; the client sees that in the status, and reads the rows at once.
        fields
            .bytes(5)
            .and_then(|_| prepared.bindings.bind(prepared.described.parameters.len(), fields, arguments))
            .ok_or_else(Error::malformed_packet)?;
        if prepared.is_too_long {
            return Err(Error::new(
                Code::INTERNAL,
                "A parameter sent as long data is longer than 'max_allowed_packet' bytes",
            ));
        }
        arguments
            .values
            .iter_mut()
            .zip(&prepared.described.parameters)
            .for_each(|(value, wanted)| fit(value, wanted));
        let text = prepared.text.clone();
        let statement = Statement { parameters: &arguments.values, ..text.get().without_terminator() };
        let request = Request::new(statement, Some(arguments));
        if prepared.database.as_deref() == settings.database() {
            return self.run(request).await;
        }
        self.outfit.settings =
            Arc::new(Settings::clone(&settings).with_database(prepared.database.as_deref()));
        let ran = self.run_nested(request).await;
        self.outfit = self.outfit.changed(|now| now.with_database(settings.database()));
        ran
    }

    /// This command has no reply, so a fault shows when the statement runs.
    pub(super) fn add_long_data(&mut self, mut fields: Fields) {
        let limit = self.proxy.meta.server.max_packet;
        if let Ok(prepared) = self.find_prepared(&mut fields, "mysqld_stmt_send_long_data")
            && let Some(parameter) = fields.int(2)
        {
            let data = &mut prepared.bindings.long_data;
            prepared.is_too_long |= data.values().map(Vec::len).sum::<usize>() + fields.0.len() > limit;
            if !prepared.is_too_long {
                data.entry(parameter as u16).or_default().extend_from_slice(fields.0);
            }
        }
    }

    pub(super) fn reset_prepared(&mut self, mut fields: Fields) -> Result<()> {
        let prepared = self.find_prepared(&mut fields, "mysqld_stmt_reset")?;
        (prepared.bindings.long_data, prepared.is_too_long) = Default::default();
        Ok(())
    }

    pub(super) fn close_prepared(&mut self, mut fields: Fields) {
        if let Some(id) = fields.int(4) {
            self.state.statements.remove(&(id as u32));
        }
    }

    /// PREPARE, EXECUTE and DEALLOCATE PREPARE.
    pub(super) async fn named_statement(&mut self, statement: Statement<'_>) -> Result<()> {
        let mut cursor = statement.cursor(statement.all());
        let verb = cursor
            .eat_any(&["PREPARE", "EXECUTE", "DEALLOCATE PREPARE", "DROP PREPARE"])
            .ok_or_else(|| cursor.unexpected())?;
        let name = cursor.name()?.to_lowercase();
        if cursor.eat_any(&["FROM", "USING"]).is_none() {
            cursor.expect_end()?;
        }
        let operands =
            cursor.clone().items().map(|item| self.operand(&statement, item)).collect::<Result<Vec<_>>>()?;
        match (verb, &operands[..]) {
            ("PREPARE", [Literal::Text(text) | Literal::Binary(text)]) => {
                self.state.named_statements.remove(&name);
                check_count(self.state.named_statements.len())?;
                let text = OwnedStatement::new(text.to_vec(), self.syntax)?;
                if text.get().is_any(0, &["PREPARE", "EXECUTE", "DEALLOCATE"]) {
                    return Err(Error::new(
                        Code(1295, *b"HY000"),
                        "This command is not supported in the prepared statement protocol yet",
                    ));
                }
                self.describe(&text.get().without_terminator()).await?;
                self.state.named_statements.insert(name, text);
                self.send_ok(&Outcome { info: b"Statement prepared".to_vec(), ..Outcome::default() });
            }
            ("PREPARE", _) => return Err(cursor.unexpected()),
            ("EXECUTE", _) => {
                let text =
                    self.state.named_statements.get(&name).ok_or_else(|| unknown(&name, verb))?.clone();
                if placeholders(&text.get()) != operands.len() {
                    return Err(Error::new(Code::WRONG_ARGUMENTS, "Incorrect arguments to EXECUTE"));
                }
                return self
                    .run_nested(Request::new(
                        Statement { parameters: &operands, ..text.get().without_terminator() },
                        None,
                    ))
                    .await;
            }
            _ => {
                self.state
                    .named_statements
                    .remove(&name)
                    .ok_or_else(|| unknown(&name, "DEALLOCATE PREPARE"))?;
                self.send_ok(&Outcome::default());
            }
        }
        Ok(())
    }

    /// A literal, or the value of a user variable.
    fn operand(&self, statement: &Statement, item: Span) -> Result<Literal<'static>> {
        if statement.kind(item.start) != Some(TokenKind::UserVariable) || item.len() != 1 {
            return statement
                .constant(item.clone())
                .map(Literal::into_owned)
                .ok_or_else(|| statement.cursor(item).unexpected());
        }
        let Some(sql) =
            statement.name(item.start).and_then(|name| self.state.variables.get(&name.to_lowercase()))
        else {
            return Ok(Literal::Null);
        };
        let value = OwnedStatement::new(sql.clone().into(), Syntax::PLAIN)?;
        let value = value.get();
        Ok(match (value.constant(value.all()), value.all().find_map(|token| value.literal(token))) {
            (None, Some(Literal::Hex(bytes))) => {
                match Charset::named(&String::from_utf8_lossy(&value.source(0)[1..])) {
                    Some(charset) if !value.is(0, "_binary") => {
                        Literal::Text(statement.encode(&charset.decode(&bytes)).into())
                    }
                    _ => Literal::Binary(bytes.into()),
                }
            }
            (whole, inner) => whole.or(inner).map_or(Literal::Null, Literal::into_owned),
        })
    }
}
