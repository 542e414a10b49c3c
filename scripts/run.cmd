@echo off
rem Sets up whatever is missing, then runs `python -m yolocl ARGS`.
setlocal
if not defined PYTHON (where py >nul 2>nul && set "PYTHON=py" || set "PYTHON=python")
"%PYTHON%" "%~dp0bootstrap.py" run %*
exit /b %errorlevel%
