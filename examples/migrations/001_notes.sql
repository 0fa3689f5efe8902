CREATE TABLE notes (
    owner TEXT NOT NULL,
    number BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (owner, number)
);
